"""`WaitForEvent` and its companions, in no model vendor's format."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wakeon.adapters.catalog import Catalog
from wakeon.messages.base import Model
from wakeon.messages.errors import RequestRefused, WakeonError
from wakeon.messages.request import Caller
from wakeon.messages.text import one_line
from wakeon.messages.validation import parse, suggest
from wakeon.rendering import describe, fenced
from wakeon.sources import Parameter, SourceInfo, any_of, describe_sources

if TYPE_CHECKING:
    from wakeon.system import WaitSystem

WAIT, LIST, CANCEL = "WaitForEvent", "ListWaits", "CancelWait"
_MAX_LISTED = 25

_WAIT_DESCRIPTION = """\
Wait for something outside this conversation. Use it in place of sleeping or polling: your turn \
ends, and you are woken exactly once with the result or at the deadline, even after a restart.
Sources, as `source {resource}` with condition types and (their parameters); ? marks optional:"""


class ToolDefinition(Model):
    name: str
    description: str
    input_schema: dict[str, Any]


class EndTurn(Model):
    """For the Host, not the model: end the Turn with no further model call. It may decline."""

    subscription_id: str


class ToolResult(Model):
    # What the model sees.
    text: str
    is_error: bool = False
    end_turn: EndTurn | None = None
    # Put this to the user, then call `confirm` or `cancel` with the id in `end_turn`.
    question: str | None = None


class _NoArguments(Model):
    pass


class _CancelArguments(Model):
    subscription_id: str


def definitions(catalog: Catalog) -> list[ToolDefinition]:
    sources = [each for each in describe_sources(catalog) if each.agent_obstacle is None]
    return [
        ToolDefinition(
            name=WAIT,
            description="\n".join([_WAIT_DESCRIPTION, *map(_signature, sources)]),
            input_schema=_request_schema(sources),
        ),
        ToolDefinition(
            name=LIST,
            description="List your waits. A result that it shows will not wake you again.",
            input_schema=_object({}),
        ),
        ToolDefinition(
            name=CANCEL,
            description="Cancel one of your waits, so that it does not wake you.",
            input_schema=_object({"subscriptionId": {"type": "string"}}, ["subscriptionId"]),
        ),
    ]


async def call(
    waits: "WaitSystem", name: str, arguments: Mapping[str, Any], caller: Caller, key: str | None
) -> ToolResult:
    try:
        if name == WAIT:
            return await _wait(waits, arguments, caller, key)
        if name == LIST:
            parse(_NoArguments, arguments)
            return await _list(waits, caller)
        if name == CANCEL:
            return await _cancel(waits, parse(_CancelArguments, arguments), caller)
        valid = suggest(name, (WAIT, LIST, CANCEL))
        raise RequestRefused(f"There is no tool `{one_line(name, 60)}`. {valid}")
    except WakeonError as error:
        return ToolResult(text=str(error), is_error=True)


async def _wait(
    waits: "WaitSystem", request: Mapping[str, Any], caller: Caller, key: str | None
) -> ToolResult:
    registered = await waits.register(request, caller, key=key)
    subscription_id = registered.subscription_id
    # A repeated call may find its wait over. Ending the Turn then would end it for good.
    if not registered.created:
        view = await waits.show(subscription_id)
        if not view.is_open and view.delivery not in ("pending", "claimed"):
            result = describe(view.wake) if view.wake and view.status != "cancelled" else ""
            return ToolResult(text=result or f"The wait {subscription_id} was cancelled.")
    text = (
        f"Waiting, as {subscription_id}, until {registered.deadline:%Y-%m-%d %H:%M} UTC at the "
        "latest. You will be woken once with the result; do not poll."
    )
    if registered.question:
        text += " The user must confirm this wait before it starts."
    if registered.notes:
        text += "\n" + fenced({"notes": registered.notes})
    end_turn = EndTurn(subscription_id=subscription_id)
    return ToolResult(text=text, end_turn=end_turn, question=registered.question)


async def _list(waits: "WaitSystem", caller: Caller) -> ToolResult:
    views = await waits.list_waits(caller.session_id, limit=_MAX_LISTED + 1)
    results, rows = [], []
    listed = views[:_MAX_LISTED]
    due = await asyncio.gather(*map(waits._collectable, listed))
    for view, wake in zip(listed, due, strict=True):
        # Results that were taken already exist only in this answer, so it must be given.
        with suppress(WakeonError):
            if wake and await waits._take(view):
                results.append(describe(wake))
                continue
        row = {"subscriptionId": view.subscription_id, "waitingFor": view.title}
        if view.is_open:
            deadline = f"{view.deadline:%Y-%m-%d %H:%M} UTC"
            row |= {"status": view.status, "lastSeen": view.last_seen, "deadline": deadline}
        else:
            row |= {"status": "ended; its wake is on the way"}
        rows.append(row | ({"error": view.error} if view.error else {}))
    more = [f"Only the first {_MAX_LISTED} are shown."] if len(views) > _MAX_LISTED else []
    parts = [*results, *([fenced(rows)] if rows else []), *more]
    return ToolResult(text="\n\n".join(parts) or "You have no waits.")


async def _cancel(waits: "WaitSystem", arguments: _CancelArguments, caller: Caller) -> ToolResult:
    if (await waits.cancel(arguments.subscription_id, caller)).cancelled:
        return ToolResult(text="Cancelled. It will not wake you.")
    return ToolResult(text="Too late: its result has been delivered, or is about to be.")


def _signature(source: SourceInfo) -> str:
    def listed(parameters: Iterable[Parameter]) -> str:
        return ", ".join(
            each.name
            + ("" if each.required else "?")
            + (f": {each.description.rstrip('.')}" if each.description else "")
            for each in parameters
        )

    conditions = (
        f"\n  {each.type}"
        + (f" v{each.version}" if each.version != 1 else "")
        + (f" ({listed(each.parameters)})" if each.parameters else "")
        + f": {each.summary}"
        for each in source.conditions
    )
    named = [each for each in source.connections if each != source.source]
    connections = f" Connections: {', '.join(source.connections)}." if named else ""
    head = f"{source.source} {{{listed(source.resource)}}}: {source.summary}{connections}"
    return head + "".join(conditions)


def _request_schema(sources: list[SourceInfo]) -> dict[str, Any]:
    """One flat object, because several vendors refuse a union at the top of a tool's schema."""
    conditions = [condition for source in sources for condition in source.conditions]
    condition_fields = {
        "type": {"type": "string", "enum": list(dict.fromkeys(each.type for each in conditions))},
        "version": {"type": "integer"},
        **_merged(parameter for each in conditions for parameter in each.parameters),
    }
    fields = {
        "source": {"type": "string", "enum": [each.source for each in sources]},
        "resource": _object(_merged(field for each in sources for field in each.resource)),
        "condition": _object(condition_fields, ["type"]),
        "connection": {"type": "string", "description": "Defaults to the source's name."},
        "timeoutSeconds": {"type": "number", "description": "The deadline."},
        "reason": {"type": "string", "description": "What you will do next; shown when you wake."},
    }
    return _object(fields, ["source", "resource", "condition"])


def _merged(parameters: Iterable[Parameter]) -> dict[str, Any]:
    options: dict[str, list[dict[str, Any]]] = {}
    for parameter in parameters:
        options.setdefault(parameter.name, []).append(parameter.json_schema)
    return {name: any_of(schemas) for name, schemas in options.items()}


def _object(fields: dict[str, Any], required: list[str] | None = None) -> dict[str, Any]:
    return {"type": "object", "properties": fields} | ({"required": required} if required else {})
