"""Durable waits in Google's Agent Development Kit: a wait is a long-running function call."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Self
from urllib.parse import quote, unquote

from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.run_config import RunConfig
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.sessions import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.long_running_tool import LongRunningFunctionTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from wakeon.hosts.framework import OVERTAKEN, FrameworkHost, call_key
from wakeon.messages.wake import Refused, Wake
from wakeon.rendering import render
from wakeon.tools import WAIT, ToolDefinition

# ADK copies a run's `custom_metadata` into each event that the run stores.
_WAKE_ID = "wakeon_wake"
# The event that ADK adds when the Host shuts down during a run.
_ABORTED = "INVOCATION_ABORTED"
# How an agent with an `output_schema` gives its answer.
_RESPOND = "set_model_response"


def session_key(user_id: str, session_id: str) -> str:
    """wakeon's id for a Session. ADK's own is unique only within one user's Sessions."""
    return f"{quote(user_id, safe='@')}/{session_id}"


class AdkHost(FrameworkHost):
    """Give `tools()` to the agent, and start each person's Turn with `run_async`."""

    _runner: Runner
    _unready: str | None = "Open it with `async with host.serving(runner)`."

    def tools(self) -> list[BaseTool]:
        return [_Tool(self, definition) for definition in self.tool_definitions()]

    def serving(self, runner: Runner, run_config: RunConfig | None = None) -> Self:
        """Use it with `async with`. Follow-ups run with `run_config`."""
        self._runner, self._run_config, self._unready = runner, run_config or RunConfig(), None
        plugins = runner.plugin_manager.plugins
        # First, because the first plugin to answer a call stops the rest from seeing it.
        plugins[:] = [_Guard(self), *(each for each in plugins if not isinstance(each, _Guard))]
        return self

    async def run_async(
        self, *, user_id: str, session_id: str, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """The runner's `run_async`, as a person's Turn."""
        key = session_key(user_id, session_id)
        async with self.turn(key):
            if session := await self._session(key):
                await self._close_open_calls(session)
            run = self._runner.run_async(user_id=user_id, session_id=session_id, **options)
            async with aclosing(run) as events:
                # ADK calls a wait a final response before it makes the call. A reader that stops
                # there, as is usual, would end the run with no wait registered.
                held: list[Event] = []
                async for event in events:
                    held.append(event)
                    while held and not _calls_wait(event):
                        yield held.pop(0)
                for event in held:
                    yield event

    async def obstacle(self, wake: Wake) -> Refused | None:
        return None if await self._session(wake.session_id) else Refused("the Session is gone")

    async def has_reached(self, wake: Wake) -> bool:
        session = await self._session(wake.session_id)
        return session is not None and bool(_events_of(wake, session))

    async def follow_up(self, wake: Wake) -> list[Event]:
        if (session := await self._session(wake.session_id)) is None:
            return []
        if begun := _events_of(wake, session):
            return await self._carry_on(wake, session, begun)
        for event, call in _open_waits(session):
            if _key(event, call.id) == call_key(wake):
                return await self._run_from(wake, session, _answer(call, {"result": render(wake)}))
        await self._close_open_calls(session)
        return await self._run_from(wake, session, types.Part(text=render(wake)))

    async def _carry_on(self, wake: Wake, session: Session, begun: list[Event]) -> list[Event]:
        """Finish a follow-up that was cut off. ADK stores a call before it makes it."""
        since = session.events[session.events.index(begun[-1]) + 1 :]
        if any(each.author == "user" and each.content for each in since):
            return begun
        last = next(each for each in reversed(begun) if each.error_code != _ABORTED)
        for event, call in _open_waits(session):
            if event.id == last.id and (response := await self._answer(session, event, call)):
                return begun + await self._run_from(wake, session, _answer(call, response))
        if last.author != "user" and last.is_final_response():
            return begun
        return begun + await self._run_from(wake, session, None, last.invocation_id)

    async def _run_from(
        self, wake: Wake, session: Session, part: types.Part | None, invocation: str | None = None
    ) -> list[Event]:
        metadata = (self._run_config.custom_metadata or {}) | {_WAKE_ID: wake.id}
        run = self._runner.run_async(
            user_id=session.user_id,
            session_id=session.id,
            invocation_id=invocation,
            new_message=types.Content(role="user", parts=[part]) if part else None,
            run_config=self._run_config.model_copy(update={"custom_metadata": metadata}),
        )
        async with aclosing(run) as events:
            return [event async for event in events]

    async def _answer(
        self, session: Session, event: Event, call: types.FunctionCall
    ) -> dict[str, str] | None:
        """None suspends the call, which ends the Turn with no further model call."""
        result = await self.call_tool(
            session_key(session.user_id, session.id),
            call.name or "",
            call.args or {},
            key=_key(event, call.id),
            # The answers to the other calls would bring the model back while this one is open.
            is_alone=len(event.get_function_calls()) == 1,
        )
        return None if result.end_turn else {"error" if result.is_error else "result": result.text}

    async def _close_open_calls(self, session: Session) -> None:
        """Answering a call later would hide from the model all that was said in between."""
        for event, call in _open_waits(session):
            content = types.Content(role="user", parts=[_answer(call, {"result": OVERTAKEN})])
            closing = Event(
                invocation_id=event.invocation_id,
                author=event.author,
                branch=event.branch,
                content=content,
            )
            await self._runner.session_service.append_event(session, closing)

    async def _session(self, key: str) -> Session | None:
        user_id, _, session_id = key.partition("/")
        return await self._runner.session_service.get_session(
            app_name=self._runner.app_name, user_id=unquote(user_id), session_id=session_id
        )


class _Tool(LongRunningFunctionTool):
    def __init__(self, host: AdkHost, definition: ToolDefinition) -> None:
        super().__init__(self.run_async)
        self.name, self.description = definition.name, definition.description
        self.is_long_running = definition.name == WAIT
        self._host, self._schema = host, definition.input_schema

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._schema
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        session = tool_context.session
        call = types.FunctionCall(id=tool_context.function_call_id, name=self.name, args=args)
        event = next(
            event
            for event in reversed(session.events)
            if any(each.id == call.id for each in event.get_function_calls())
        )
        return await self._host._answer(session, event, call)


class _Guard(BasePlugin):
    """Holds every tool of every agent to the mode of the running follow-up."""

    def __init__(self, host: AdkHost) -> None:
        super().__init__("wakeon")
        self._host = host

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        """Take away what the Turn may not use. Only function tools can be stopped later."""
        session = callback_context.session
        if self._forbids(session, "code_executor"):
            run = callback_context._invocation_context
            if run.agent and getattr(run.agent, "code_executor", None):
                run.agent = run.agent.model_copy(update={"code_executor": None})
        if tools := llm_request.config.tools:
            allowed = [self._allowed_part(session, tool) for tool in tools]
            llm_request.config.tools = [tool for tool in allowed if tool != types.Tool()]

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, str] | None:
        refusal = self._forbids(tool_context.session, tool.name)
        return {"error": refusal} if refusal else None

    def _allowed_part(self, session: Session, tool: Any) -> Any:
        """A tool that is built into the model goes by its field's name, as in `google_search`."""
        if not isinstance(tool, types.Tool):
            return types.Tool() if self._forbids(session, getattr(tool, "name", "")) else tool
        kept = {name: value for name, value in tool if not self._forbids(session, name)}
        functions = tool.function_declarations or ()
        allowed = [each for each in functions if not self._forbids(session, each.name or "")]
        return types.Tool.model_validate(kept | {"function_declarations": allowed or None})

    def _forbids(self, session: Session, tool: str) -> str | None:
        key = session_key(session.user_id, session.id)
        return None if tool == _RESPOND else self._host.forbids(key, tool)


def _key(event: Event, call_id: str | None) -> str:
    # The event's id too, because a model may use one call id many times.
    return f"{event.id}:{call_id}"


def _answer(call: types.FunctionCall, response: dict[str, str]) -> types.Part:
    answer = types.FunctionResponse(id=call.id, name=call.name, response=response)
    return types.Part(function_response=answer)


def _calls_wait(event: Event) -> bool:
    return any(call.name == WAIT for call in event.get_function_calls())


def _open_waits(session: Session) -> list[tuple[Event, types.FunctionCall]]:
    calls: dict[str | None, tuple[Event, types.FunctionCall]] = {}
    for event in session.events:
        calls |= {
            call.id: (event, call) for call in event.get_function_calls() if call.name == WAIT
        }
        for response in event.get_function_responses():
            calls.pop(response.id, None)
    return list(calls.values())


def _events_of(wake: Wake, session: Session) -> list[Event]:
    return [e for e in session.events if (e.custom_metadata or {}).get(_WAKE_ID) == wake.id]
