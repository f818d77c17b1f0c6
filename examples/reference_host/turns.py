"""Runs one Turn from wherever its transcript stands, so a restart takes the same path."""

import asyncio
import inspect
from collections.abc import Iterable
from pathlib import Path

from examples.reference_host.model import Call, Message, Model, Tool
from examples.reference_host.records import Ending, Records, Turn
from wakeon import Caller, ToolDefinition, WaitSystem
from wakeon.hosts import goals
from wakeon.hosts.modes import WAIT_TOOLS

FINISH = ToolDefinition(
    name="FinishGoal",
    description="Declare that the Goal is achieved.",
    input_schema={"type": "object"},
)
_CUT_OFF = "The Host stopped during this call. It may or may not have taken effect."


class TurnRunner:
    def __init__(
        self,
        records: Records,
        waits: WaitSystem,
        model: Model,
        tools: Iterable[Tool],
        workspace: Path,
    ) -> None:
        self._records, self._waits, self._model = records, waits, model
        self._tools = {tool.name: tool for tool in tools}
        self._read_only = {name for name, tool in self._tools.items() if tool.read_only}
        self._workspace = workspace

    async def run(self, turn: Turn) -> Ending:
        messages = self._records.transcript(turn)
        offered = await self._offered_tools(turn)

        def append(message: Message) -> None:
            self._records.append(turn, message)
            messages.append(message)

        # A command that was cut off is never run again. Waits have keys, so they can be.
        calls, _ = _open_calls(messages)
        if calls and calls[0].name not in {*self._read_only, *WAIT_TOOLS, FINISH.name}:
            for _ in calls:
                append(Message(role="tool", text=_CUT_OFF))
            return "interrupted"

        while True:
            calls, is_over = _open_calls(messages)
            if calls:
                append(await self._call(turn, calls[0], offered, key=f"{turn.id}:{len(messages)}"))
            elif is_over:
                return "done"
            elif self._has_lost_its_goal(turn):
                return "interrupted"
            else:
                append(await self._ask_model(messages, offered))

    async def _offered_tools(self, turn: Turn) -> list[ToolDefinition]:
        own = [
            ToolDefinition(name=name, description=tool.description, input_schema=tool.input_schema)
            for name, tool in self._tools.items()
        ]
        tools = [*own, *await self._waits.tool_definitions(), *([FINISH] if turn.goal_id else [])]
        return [tool for tool in tools if goals.may_use(tool.name, turn.mode, self._read_only)]

    async def _ask_model(self, messages: list[Message], offered: list[ToolDefinition]) -> Message:
        answer = await asyncio.to_thread(self._model, list(messages), offered)
        return await answer if inspect.isawaitable(answer) else answer

    async def _call(
        self, turn: Turn, call: Call, offered: list[ToolDefinition], key: str
    ) -> Message:
        if call.name not in (tool.name for tool in offered):
            return Message(role="tool", text=f"`{call.name}` is not available in this Turn.")
        if call.name in WAIT_TOOLS:
            caller = self._caller(turn)
            result = await self._waits.call_tool(call.name, call.arguments, caller, key=key)
            return Message(role="tool", text=result.text, ends_turn=result.end_turn is not None)
        if call.name == FINISH.name and turn.goal_id:
            self._records.move_goal(turn.goal_id, "finished")
            await goals.cancel_waits(self._waits, turn.session_id, turn.goal_id)
            return Message(role="tool", text="The Goal is finished.", ends_turn=True)
        try:
            return Message(role="tool", text=await self._tools[call.name].run(**call.arguments))
        except Exception as error:
            return Message(role="tool", text=f"`{call.name}` failed: {error}")

    def _caller(self, turn: Turn) -> Caller:
        """All of it comes from the Host's records, and none from the model."""
        return Caller(
            session_id=turn.session_id,
            turn_id=turn.id,
            goal_id=turn.goal_id,
            workspace=str(self._workspace),
            mode=goals.stricter(self._records.wake_mode(turn.session_id) or "notify", turn.mode),
        )

    def _has_lost_its_goal(self, turn: Turn) -> bool:
        if turn.goal_id is None or turn.origin == "person":
            return False
        goal = self._records.goal(turn.session_id)
        if goal is None or goal.id != turn.goal_id:
            return True
        return goal.status in ("finished", "cleared") or goal.is_over_budget


def _open_calls(messages: list[Message]) -> tuple[list[Call], bool]:
    """The model's calls that have no answer yet, and whether the Turn ends once they have."""
    start = len(messages) - 1
    while messages[start].role == "tool":
        start -= 1
    last, answers = messages[start], messages[start + 1 :]
    is_over = (last.role == "model" and not last.calls) or any(each.ends_turn for each in answers)
    return last.calls[len(answers) :], is_over
