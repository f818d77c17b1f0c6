"""A Temporal workflow waits for an approval. The model is scripted, so it needs no account.

Start `temporal server start-dev`, then run this with the server's address.
"""

import asyncio
import sys
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from wakeon.hosts.temporal import Observer, render, wait_for

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


@activity.defn
async def ask_model(prompt: str) -> dict:
    if "Outcome: satisfied" in prompt:
        return {"text": "The release was approved."}
    return {"waitFor": APPROVAL}


@workflow.defn
class Session:
    @workflow.run
    async def run(self, prompt: str) -> str:
        while True:
            reply = await workflow.execute_activity(
                ask_model, prompt, start_to_close_timeout=timedelta(minutes=5)
            )
            if "waitFor" not in reply:
                return reply["text"]
            prompt = render(await wait_for(reply["waitFor"]))


async def main(address: str, folder: Path) -> None:
    client = await Client.connect(address)
    # In production each of these is a process of its own, and there are several of each.
    async with (
        Worker(client, task_queue="agents", workflows=[Session], activities=[ask_model]),
        Observer(client, folder / "waits.db", connections=["signal"]) as observer,
    ):
        prompt = "Tell me when the release is approved."
        session = await client.start_workflow(
            Session.run, prompt, id=f"release-{uuid.uuid4()}", task_queue="agents"
        )
        while not await observer.waits.waiting(session.id):
            await asyncio.sleep(0.05)
        await observer.waits.signal("approved")
        print(await session.result())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(sys.argv[1] if sys.argv[1:] else "127.0.0.1:7233", Path(temporary)))
