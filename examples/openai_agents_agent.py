"""An OpenAI Agents SDK agent waits for an approval. The model is scripted, so it runs offline."""

import asyncio
import json
import tempfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from agents import Agent, FunctionTool, Runner, SQLiteSession, set_tracing_disabled
from agents.agent import ToolsToFinalOutputResult
from agents.testing import ScriptedModel, assistant_message, function_call

from wakeon import Refused, ToolDefinition, Wake, render
from wakeon.hosts.framework import FrameworkHost

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


class AgentsHost(FrameworkHost):
    """A wait ends the run, and its wake starts another with the same session."""

    def __init__(self, folder: Path, agent: Agent, **options) -> None:
        super().__init__(folder / "waits.db", **options)
        self.sessions, self.agent = folder / "sessions.db", agent

    async def say(self, session_id: str, text: str):
        async with self.turn(session_id):
            return await self.run(session_id, text)

    async def run(self, session_id: str, opening: str | list):
        waiting = []

        def tool(definition: ToolDefinition) -> FunctionTool:
            async def call(context, arguments: str) -> str:
                # The same if a crash makes the model ask again, when its call gets a new id.
                asked = [len(await self.items(session_id)), json.loads(arguments)]
                name, key = definition.name, sha256(json.dumps(asked).encode()).hexdigest()
                result = await self.call_tool(session_id, name, json.loads(arguments), key=key)
                if result.end_turn:
                    waiting.append(result.text)
                return result.text

            described = definition.name, definition.description, definition.input_schema
            return FunctionTool(*described, call, strict_json_schema=False)

        def stop_if_waiting(context, results) -> ToolsToFinalOutputResult:
            return ToolsToFinalOutputResult(bool(waiting), "\n".join(waiting))

        tools = [*self.agent.tools, *map(tool, self.tool_definitions())]
        allowed = [each for each in tools if not self.forbids(session_id, each.name)]
        agent = self.agent.clone(tools=allowed, tool_use_behavior=stop_if_waiting)
        if (wake := self.wake_of(session_id)) and wake.mode == "analyze":
            agent = agent.clone(handoffs=[], mcp_servers=[])
        with closing(SQLiteSession(session_id, self.sessions)) as session:
            return (await Runner.run(agent, opening, session=session)).final_output

    async def items(self, session_id: str) -> list:
        with closing(SQLiteSession(session_id, self.sessions)) as session:
            return await session.get_items()

    async def obstacle(self, wake: Wake) -> Refused | None:
        return None if await self.items(wake.session_id) else Refused("the Session is gone")

    async def has_reached(self, wake: Wake) -> bool:
        items = await self.items(wake.session_id)
        return any(str(item.get("content")).startswith(f"[wakeon {wake.id}]") for item in items)

    async def follow_up(self, wake: Wake):
        if not await self.has_reached(wake):
            return await self.run(wake.session_id, render(wake))
        # It was cut off. Go on, unless the model had answered or begun another wait.
        last = (await self.items(wake.session_id))[-1]
        if last.get("role") != "assistant" and not str(last.get("output")).startswith("Waiting"):
            return await self.run(wake.session_id, [])
        return None


async def main(folder: Path) -> None:
    set_tracing_disabled(True)
    wait = function_call("WaitForEvent", APPROVAL, call_id="call_1")
    model = ScriptedModel([[wait], [assistant_message("The release was approved.")]])
    follow_ups = asyncio.Queue()
    async with AgentsHost(
        folder, Agent("releaser", model=model), on_follow_up=follow_ups.put
    ) as host:
        await host.say("release", "Tell me when the release is approved.")
        await host.waits.signal("approved")
        print((await follow_ups.get()).result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
