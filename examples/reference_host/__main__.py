"""A Goal waits through a restart of its Host. Run it with `python -m examples.reference_host`."""

import asyncio
import tempfile
from pathlib import Path

from examples.reference_host.host import ReferenceHost
from examples.reference_host.model import Call, Message, reply
from wakeon import ToolDefinition

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


def scripted_model(messages: list[Message], tools: list[ToolDefinition]) -> Message:
    if messages[-1].role == "wake":
        return reply("It was approved.", Call(name="FinishGoal"), tokens=700)
    return reply("I need approval.", Call(name="WaitForEvent", arguments=APPROVAL), tokens=500)


async def report(host: ReferenceHost, moment: str) -> None:
    await host.until_idle()
    turns = [turn.origin for turn in host.records.turns("s1")]
    print(f"{moment}: the Goal is {await host.standing('s1')}, after the Turns {turns}")


async def main(folder: Path) -> None:
    async with ReferenceHost(folder, scripted_model) as host:
        host.open_session("s1", wake_mode="continue")
        await host.set_goal("s1", "Ship the release once it is approved.")
        await report(host, "Started")

    async with ReferenceHost(folder, scripted_model) as host:
        await report(host, "Restarted")
        await host.waits.signal("approved")
        while await host.waits.waiting("s1"):
            await asyncio.sleep(0.01)
        await report(host, "Approved")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
