"""DBOS on SQLite: an async workflow blocked in `recv` with a timeout, then one step.

Tuned from its defaults with WAL (still synchronous=FULL) and a small thread pool.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from dbos import DBOS, SetWorkflowID

from benchmarks.peers import workload

THREADS = 2  # More only contend for the write lock.


@DBOS.step()
async def follow_up(wait_id: str) -> None:
    workload.follow_up(wait_id)


@DBOS.workflow()
async def wait(wait_id: str) -> None:
    if await DBOS.recv_async(timeout_seconds=workload.DEADLINE_SECONDS):
        await follow_up(wait_id)


class Dbos(workload.Peer):
    async def start(self, folder: Path, waits: int) -> None:
        self.path = folder / "dbos.db"
        self._query("PRAGMA journal_mode = WAL")
        DBOS(
            config={
                "name": "bench",
                "system_database_url": f"sqlite:///{self.path}",
                "enable_otlp": False,
                "run_admin_server": False,
                "log_level": "ERROR",
                "max_executor_threads": THREADS,
            }
        )
        DBOS.launch()

    async def register(self, wait_id: str) -> None:
        with SetWorkflowID(wait_id):
            await DBOS.start_workflow_async(wait, wait_id)

    async def signal(self, wait_id: str) -> None:
        await DBOS.send_async(wait_id, True)

    async def holds(self, waits: int) -> bool:
        # `recv` records its deadline just before it blocks.
        sql = "SELECT count(*) FROM operation_outputs WHERE function_name = 'DBOS.sleep'"
        return bool(self._query(sql) - len(workload.followed_at) >= waits)

    def _query(self, sql: str) -> Any:
        with closing(sqlite3.connect(self.path, timeout=30)) as db:
            return db.execute(sql).fetchone()[0]


if __name__ == "__main__":
    workload.main(Dbos())
