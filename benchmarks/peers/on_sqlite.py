"""The floor: bare sqlite3 (WAL, synchronous=FULL), with no timers, retries or API.

One write registers a wait. A wake is two, around the follow-up. Writes that are made in the same
turn of the event loop share a commit.
"""

import asyncio
import sqlite3
import time
from pathlib import Path

from benchmarks.peers import workload


class Sqlite(workload.Peer):
    async def start(self, folder: Path, waits: int) -> None:
        self.committed: asyncio.Future[None] | None = None
        self.db = sqlite3.connect(folder / "waits.db")
        self.db.executescript(
            """PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS waits (id TEXT PRIMARY KEY, state TEXT, deadline REAL)
                WITHOUT ROWID;"""
        )

    async def register(self, wait_id: str) -> None:
        deadline = time.time() + workload.DEADLINE_SECONDS
        await self._write("INSERT INTO waits VALUES (?, 'parked', ?)", wait_id, deadline)

    async def signal(self, wait_id: str) -> None:
        move = "UPDATE waits SET state = ?3 WHERE id = ?1 AND state = ?2"
        if await self._write(move, wait_id, "parked", "fired"):
            workload.follow_up(wait_id)
            await self._write(move, wait_id, "fired", "done")

    async def _write(self, sql: str, *values: object) -> int:
        """Return the number of rows changed, once they are on disk."""
        changed = self.db.execute(sql, values).rowcount
        if self.committed is None:
            loop = asyncio.get_running_loop()
            self.committed = loop.create_future()
            loop.call_soon(self._commit, self.committed)
        await self.committed
        return changed

    def _commit(self, committed: asyncio.Future[None]) -> None:
        self.db.commit()
        self.committed = None
        committed.set_result(None)


if __name__ == "__main__":
    workload.main(Sqlite())
