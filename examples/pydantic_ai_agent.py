"""A pydantic-ai agent waits through a deferred call. The model is scripted, so it runs offline."""

import asyncio
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, Tool, messages
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset

from wakeon import Refused, ToolDefinition, Wake, render
from wakeon.hosts.framework import OVERTAKEN, FrameworkHost, call_key

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


class PydanticAiHost(FrameworkHost):
    """History is saved as a run begins and ends, so a follow-up that is cut off starts over."""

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
            # The call's place in the history, which is the same if the run starts over.
            key = str(len(self.history(run.deps)) + run.run_step * 2 - 1)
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
            self.add(session_id, OVERTAKEN, messages.UserPromptPart(text))
            return await self.run(session_id)

    async def obstacle(self, wake: Wake) -> Refused | None:
        return None if self.history(wake.session_id) else Refused("the Session is gone")

    async def has_reached(self, wake: Wake) -> bool:
        return any(each.metadata == {"wake": wake.id} for each in self.history(wake.session_id))

    async def follow_up(self, wake: Wake):
        session_id, mark = wake.session_id, {"wake": wake.id}
        if not await self.has_reached(wake):
            history = self.history(session_id)
            if call_key(wake) == str(len(history)) and open_calls(history):
                self.add(session_id, render(wake), metadata=mark)
            else:
                self.add(
                    session_id, OVERTAKEN, messages.UserPromptPart(render(wake)), metadata=mark
                )
        return await self.run(session_id) if self.history(session_id)[-1].metadata == mark else None

    async def run(self, session_id: str):
        history = self.history(session_id)
        run = await self.agent.run(message_history=history, deps=session_id)
        self.save(session_id, [*history, *run.new_messages()])
        return run.output

    def add(self, session_id: str, answer: str, *prompt, metadata=None) -> None:
        """`answer` goes to the deferred call, if one is open."""
        history = self.history(session_id)
        answers = [
            messages.ToolReturnPart(call.tool_name, answer, call.tool_call_id)
            for call in open_calls(history)
        ]
        request = messages.ModelRequest([*answers, *prompt], metadata=metadata)
        self.save(session_id, [*history, request])

    def history(self, session_id: str) -> list:
        rows = self.db.execute("SELECT messages FROM histories WHERE session_id = ?", [session_id])
        return messages.ModelMessagesTypeAdapter.validate_json(next(rows, ["[]"])[0])

    def save(self, session_id: str, history: list) -> None:
        with self.db:
            saved = [session_id, messages.ModelMessagesTypeAdapter.dump_json(history)]
            self.db.execute("REPLACE INTO histories VALUES (?, ?)", saved)


def open_calls(history: list) -> list:
    return history[-1].tool_calls if history and history[-1].kind == "response" else []


def scripted_model(history, info) -> messages.ModelResponse:
    if len(history) == 1:
        return messages.ModelResponse([messages.ToolCallPart("WaitForEvent", APPROVAL)])
    return messages.ModelResponse([messages.TextPart("The release was approved.")])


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
