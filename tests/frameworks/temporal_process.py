"""A worker or an observer, which a test can start in a process of its own and kill."""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, Literal

from temporalio.client import Client
from temporalio.worker import Worker

from tests.frameworks.temporal_workflow import Waiter
from wakeon.adapters.contract import (
    Adapter,
    Condition,
    Connection,
    Pending,
    Pin,
    Resource,
    Satisfied,
)
from wakeon.hosts.temporal import Observer


class Job(Resource):
    path: str


class Done(Condition):
    type: Literal["done"] = "done"


class JobAdapter(Adapter[Job, Done, Connection]):
    """A provider that all processes can see: a file that holds a commit, and then `done`."""

    source = "job"
    resource = Job
    conditions = (Done,)
    settings = Connection
    example: ClassVar = {"resource": {"path": "job"}, "condition": {"type": "done"}}

    async def pin(self, resource, condition, caller):
        return Pin(resource.path, f"job at {Path(resource.path).read_text().split()[0]}")

    async def read(self, key, watches):
        return Path(key).read_text()

    def evaluate(self, watch, snapshot):
        if not snapshot.endswith("done"):
            return Pending("running")
        return Satisfied("done", "success", {"readThrough": self.context.connection})


def worker(client, prefix, **options):
    return Worker(
        client,
        task_queue=prefix,
        workflows=[Waiter],
        # How soon the work of a dead worker moves to another.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        **options,
    )


def observer(client, prefix, connection, store, **options):
    settings = {
        "polling": {"base_seconds": 0.1, "max_seconds": 0.1},
        "connections": {} if connection == "signal" else {connection: {"source": "job"}},
    }
    options |= {"queue_prefix": prefix, "settings": settings, "adapters": [JobAdapter]}
    return Observer(client, store, connections=[connection], **options)


async def main(address, prefix, *observing):
    client = await Client.connect(address)
    async with observer(client, prefix, *observing) if observing else worker(client, prefix):
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
