"""The daemon's side of the MCP server: the tools, and what each does for a coding agent."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from wakeon.adapters.paths import Reach
from wakeon.adapters.shell_run.runner import Runner
from wakeon.hosts.agents import reading, worktree
from wakeon.hosts.agents.clients import AWAIT, CLIENTS, READ, RUN, WAIT
from wakeon.hosts.agents.host import NAME, AgentHost
from wakeon.hosts.agents.ledger import Record
from wakeon.hosts.agents.settings import covers
from wakeon.messages.base import Model
from wakeon.messages.errors import RequestRefused
from wakeon.messages.request import Caller
from wakeon.messages.validation import parse
from wakeon.rendering import describe, fenced
from wakeon.tools import ToolDefinition, ToolResult

# Below the minute after which some clients give up on a tool call.
MAX_BLOCKING_SECONDS = 50


class Call(Model):
    name: str
    arguments: dict[str, Any]
    caller: Caller
    key: str
    attended: bool = True


class AwaitArguments(Model):
    subscription_id: str
    seconds: float = Field(default=MAX_BLOCKING_SECONDS, ge=0)


class ReadArguments(Model):
    path: str = "."
    search: str = ""
    line: int = Field(default=1, ge=1, le=10**9)


class RunArguments(Model):
    command: list[str] = Field(min_length=1)
    timeout_seconds: float | None = None
    reason: str = ""


_DESCRIPTIONS: dict[str, tuple[type[Model], str]] = {
    AWAIT: (
        AwaitArguments,
        f"Block until a wait ends, for {MAX_BLOCKING_SECONDS} seconds at most; call again to go "
        f"on. Use it only when {WAIT} says that you cannot be woken.",
    ),
    READ: (
        ReadArguments,
        "For a read-only turn that wakeon started: read a file or a command's log from `line`, "
        "list a folder, or find the exact text `search` under either.",
    ),
    RUN: (
        RunArguments,
        "Start a long command (a list of arguments) outside your sandbox, and be woken once when "
        "it ends, even after a restart. The user must approve each call.",
    ),
}


async def definitions(host: AgentHost) -> list[ToolDefinition]:
    offered = (AWAIT, READ, RUN) if host.settings().run_commands else (AWAIT, READ)
    return [*await host.waits.tool_definitions(), *map(_definition, offered)]


def _definition(name: str) -> ToolDefinition:
    arguments, description = _DESCRIPTIONS[name]
    schema = arguments.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        del part["title"]
    return ToolDefinition(name=name, description=description, input_schema=schema)


async def call(host: AgentHost, call: Call) -> ToolResult:
    if call.name == WAIT:
        return await _wait(host, call)
    if call.name == AWAIT:
        return await _await(host, parse(AwaitArguments, call.arguments), call.caller)
    if call.name == READ:
        return await _read(host, parse(ReadArguments, call.arguments), call.caller)
    return await host.waits.call_tool(call.name, call.arguments, call.caller)


async def _wait(host: AgentHost, call: Call) -> ToolResult:
    caller, name = call.caller, call.caller.session_id
    obstacle = None
    async with host.door(name).registering:
        if caller.host == NAME:
            caller = await _granted(host, caller)

            def begin(record: Record) -> Record:
                before = record.copy()
                record.update({"waiting": True, "spoke": False})
                record["attended"] &= call.attended
                host.ledger.mark("watched", record["id"])
                if caller.mode == "continue" and caller.turn_id:
                    record["worktrees"][caller.turn_id] = None
                return before

            record = await host.edit(name, begin)
            if record["spoke"]:
                await host.waits.person_spoke(name)
            is_attended = record["attended"] and call.attended
            if not is_attended and not covers(host.settings().resume_in, caller.workspace):
                obstacle = "This run is headless: you will be woken only if someone reopens it."
        elif caller.mode == "notify":
            obstacle = "You cannot be woken: only a main agent with wakeon's hooks can."
        result = await host.waits.call_tool(WAIT, call.arguments, caller, key=call.key)
    if result.end_turn is None:
        return result
    if obstacle is None:
        return ToolResult(text=f"{result.text}\nEnd your turn when you have nothing else to do.")
    waiting = f"Waiting, as {result.end_turn.subscription_id}."
    return ToolResult(text=f"{waiting} {obstacle} To get the result, call {AWAIT} with that id.")


async def _granted(host: AgentHost, caller: Caller) -> Caller:
    """`continue` stays only where the user granted it, with the checkout's position noted."""
    if caller.mode != "continue" or not covers(host.settings().continue_in, caller.workspace):
        return caller.model_copy(update={"mode": "analyze"})
    with suppress(worktree.NoCheckout):  # The wake will say so.
        position = await asyncio.to_thread(worktree.position, Path(caller.workspace or ""))
        return caller.model_copy(update={"labels": position})
    return caller


async def _await(host: AgentHost, arguments: AwaitArguments, caller: Caller) -> ToolResult:
    waits, wanted = host.waits, arguments.subscription_id
    with suppress(TimeoutError):
        async with asyncio.timeout(min(arguments.seconds, MAX_BLOCKING_SECONDS)):
            await waits.result(wanted, caller)
    view = await waits.show(wanted, caller)
    wake = view.wake
    if wake and caller.host != NAME:
        wake = await waits.collect(wanted, caller) or wake
    elif wake and view.delivery in ("pending", "claimed") and _is_heard(host, caller):
        wake = await host.take(wake)
    if view.is_open:
        seen = fenced({"lastSeen": view.last_seen} | ({"error": view.error} if view.error else {}))
        return ToolResult(text=f"Not yet. Call {AWAIT} again to go on waiting.\n{seen}")
    if wake is None or view.status == "cancelled":
        return ToolResult(text="That wait was cancelled.")
    return ToolResult(text=describe(wake))


def _is_heard(host: AgentHost, caller: Caller) -> bool:
    """False once the person has interrupted the call's Turn: the result must then wake it."""
    record = host.ledger.read(caller.session_id)
    if record is None or record["turn"] != caller.turn_id:
        return False
    return not record["attended"] or not CLIENTS[record["client"]].is_idle(record)


async def _read(host: AgentHost, arguments: ReadArguments, caller: Caller) -> ToolResult:
    # It knows nothing of the client's own rules for reading, so it serves no other Turn.
    if not caller.turn_id or not host.ledger.is_marked("restricted", caller.turn_id):
        raise RequestRefused(f"{READ} is only for a read-only Turn. Use your own tools.")
    path = arguments.path
    task = Runner(host.waits.path).find(Path(path).parent.name)
    if task and (task.record() or {}).get("sessionId") == caller.session_id:
        caller, path = caller.model_copy(update={"workspace": str(task.folder)}), task.log_path.name
    reach = Reach(caller, host.waits.path)
    text = await asyncio.to_thread(reading.read, reach, path, arguments.search, arguments.line)
    return ToolResult(text=text)
