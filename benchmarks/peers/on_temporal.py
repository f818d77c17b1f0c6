"""Temporal's development server and a Python worker: wait for a signal, then one local activity.

Tuned from its defaults with WAL (still synchronous=FULL), no workflow sandbox, eager starts and a
cache that holds every workflow.
"""

import asyncio
import os
import socket
import subprocess
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.peers import workload

blocked: set[str] = set()


@activity.defn
async def follow_up(wait_id: str) -> None:
    blocked.discard(wait_id)
    workload.follow_up(wait_id)


@workflow.defn
class Wait:
    def __init__(self) -> None:
        self.fired = False

    @workflow.signal
    def fire(self) -> None:
        self.fired = True

    @workflow.run
    async def run(self, wait_id: str) -> None:
        blocked.add(wait_id)
        await workflow.wait_condition(lambda: self.fired, timeout=workload.DEADLINE_SECONDS)
        await workflow.execute_local_activity(
            follow_up, wait_id, start_to_close_timeout=timedelta(seconds=60)
        )


class Temporal(workload.Peer):
    async def start(self, folder: Path, waits: int) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.server = subprocess.Popen(
            [
                *("temporal", "server", "start-dev", "--headless", "--log-level", "never"),
                *("--ip", "127.0.0.1", "--port", str(port), "--db-filename", folder / "t.db"),
                *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
                *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
            ],
            env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
            stdout=subprocess.DEVNULL,
        )
        await workload.until(self._connects, port)
        worker = Worker(
            self.client,
            task_queue="waits",
            workflows=[Wait],
            activities=[follow_up],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_cached_workflows=waits + 1_000,
        )
        self.working = asyncio.create_task(worker.run())
        while not (worker.is_running or self.working.done()):
            await asyncio.sleep(0.02)

    async def register(self, wait_id: str) -> None:
        await self.client.start_workflow(
            Wait.run, wait_id, id=wait_id, task_queue="waits", request_eager_start=True
        )

    async def signal(self, wait_id: str) -> None:
        await self.client.get_workflow_handle(wait_id).signal(Wait.fire)

    async def holds(self, waits: int) -> bool:
        return len(blocked) >= waits

    async def _connects(self, port: int) -> bool:
        try:
            self.client = await Client.connect(f"127.0.0.1:{port}")
        except RuntimeError:
            if self.server.poll() is not None:
                raise
            return False
        return True


if __name__ == "__main__":
    workload.main(Temporal())
