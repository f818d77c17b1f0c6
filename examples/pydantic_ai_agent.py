"""A pydantic-ai agent waits through a deferred call. The model is scripted, so it runs offline."""

import asyncio
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset

from wakeon import Refused, ToolDefinition, Wake, render
from wakeon.hosts.framework import OVERTAKEN, FrameworkHost, call_key

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


class PydanticAiHost(FrameworkHost):
    """History is saved when a run ends, so a follow-up that is cut off starts over."""

    def __init__(self, folder: Path, db: sqlite3.Connection, model, tools=(), **options) -> None:
        super().__init__(folder / "waits.db", **options)
        self.db = db
        db.execute("CREATE TABLE IF NOT EXISTS histories (session_id PRIMARY KEY, messages)")
        toolset = FunctionToolset([*tools, *map(self.tool, self.tool_definitions())])
        allowed = toolset.filtered(lambda run, tool: not self.forbids(run.deps, tool.name))
        self.agent = Agent(model, toolsets=[allowed], output_type=[str, DeferredToolRequests])

    def tool(self, definition: ToolDefinition) -> Tool:
        async def call(run, /, **arguments) -> str:
            is_alone = len(run.messages[-1].tool_calls) == 1
            key = str(len(run.messages))  # The call's place in the history.
            result = await self.call_tool(
                run.deps, definition.name, arguments, key=key, is_alone=is_alone
            )
            if result.end_turn:
                raise CallDeferred
            return result.text

        name, description = definition.name, definition.description
        return Tool.from_schema(call, name, description, definition.input_schema, takes_ctx=True)

    async def say(self, session_id: str, text: str):
        async with self.turn(session_id):
            with self.db:
                self.db.execute("INSERT OR IGNORE INTO histories VALUES (?, '[]')", [session_id])
            return await self.run(session_id, text, OVERTAKEN)

    async def run(self, session_id: str, prompt: str | None, answer: str):
        """`answer` goes to the deferred call, if one is open."""
        history = ModelMessagesTypeAdapter.validate_json(self.stored(session_id))
        calls = {call.tool_call_id: answer for last in history[-1:] for call in last.tool_calls}
        results = DeferredToolResults(calls=calls) if calls else None
        run = await self.agent.run(
            prompt, message_history=history, deferred_tool_results=results, deps=session_id
        )
        with self.db:
            saved = [session_id, run.all_messages_json().decode()]
            self.db.execute("REPLACE INTO histories VALUES (?, ?)", saved)
        return run.output

    def stored(self, session_id: str) -> str:
        rows = self.db.execute("SELECT messages FROM histories WHERE session_id = ?", [session_id])
        return next(rows, [""])[0]

    async def obstacle(self, wake: Wake) -> Refused | None:
        return None if self.stored(wake.session_id) else Refused("the Session is gone")

    async def has_reached(self, wake: Wake) -> bool:
        return wake.id in self.stored(wake.session_id)

    async def follow_up(self, wake: Wake):
        if await self.has_reached(wake):
            return None
        history = ModelMessagesTypeAdapter.validate_json(self.stored(wake.session_id))
        if call_key(wake) == str(len(history)) and history[-1].tool_calls:
            return await self.run(wake.session_id, None, render(wake))
        return await self.run(wake.session_id, render(wake), OVERTAKEN)


def scripted_model(messages, info) -> ModelResponse:
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("WaitForEvent", APPROVAL)])
    return ModelResponse([TextPart("The release was approved.")])


async def main(folder: Path) -> None:
    follow_ups, model = asyncio.Queue(), FunctionModel(scripted_model)
    with closing(sqlite3.connect(folder / "histories.db")) as db:
        async with PydanticAiHost(folder, db, model, on_follow_up=follow_ups.put) as host:
            await host.say("release", "Tell me when the release is approved.")
            await host.waits.signal("approved")
            print((await follow_ups.get()).result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
