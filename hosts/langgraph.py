"""Durable waits in LangGraph: a Session is a thread, and a wait is an interrupt."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, NoReturn, Self

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, StateSnapshot, interrupt

from wakeon.hosts.framework import OVERTAKEN, FrameworkHost, call_key
from wakeon.hosts.modes import WAIT_TOOLS
from wakeon.messages.wake import Busy, Refused, Wake
from wakeon.rendering import render
from wakeon.tools import WAIT

_MESSAGES = "messages"
# LangGraph copies a run's metadata into each checkpoint that the run writes.
_WAKE_ID = "wakeon_wake"
_CUT_OFF = "The Turn ended during this call. It may or may not have taken effect."

_Answer = ToolMessage | Command[Any]


class LangGraphHost(FrameworkHost):
    """For a graph that has a checkpointer, keeps `messages` in its state and runs async."""

    _graph: Pregel[Any, Any, Any, Any]
    _unready: str | None = "Open it with `async with host.serving(graph)`."

    def tools(self) -> list[BaseTool]:
        """For `create_agent`, together with `middleware=[wrap_tool_call(host.intercept)]`."""
        return [
            StructuredTool(
                name=each.name,
                description=each.description,
                args_schema=each.input_schema,
                func=_misplaced,
            )
            for each in self.tool_definitions()
        ]

    def tool_node(
        self, tools: Sequence[BaseTool | Callable[..., Any]] = (), **options: Any
    ) -> ToolNode:
        """A `ToolNode` with your tools and wakeon's, which also holds follow-ups to their mode."""
        every = [*tools, *self.tools()]
        return ToolNode(every, messages_key=_MESSAGES, awrap_tool_call=self.intercept, **options)

    def serving(
        self,
        graph: Pregel[Any, Any, Any, Any],
        config: RunnableConfig | None = None,
        **options: Any,
    ) -> Self:
        """Use it with `async with`. Follow-ups pass `config` and `options` to `ainvoke`."""
        if not graph.checkpointer:
            raise ValueError("A wait needs a checkpointer: `builder.compile(checkpointer=...)`.")
        self._graph, self._config, self._unready = graph, config, None
        self._options: dict[str, Any] = {"durability": "sync"} | options
        return self

    async def ainvoke(self, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """The graph's `ainvoke`, as a person's Turn. To stream, use `turn` around `astream`."""
        # Resuming brings no new message, so the open calls stay open.
        is_resuming = input is None or isinstance(input, Command)
        async with (super().turn if is_resuming else self.turn)(_thread(config)):
            return await self._graph.ainvoke(input, config, **options)

    @asynccontextmanager
    async def turn(self, session_id: str) -> AsyncIterator[None]:
        async with super().turn(session_id):
            await self._close_open_calls(await self._state(session_id), only_waits=True)
            yield

    async def obstacle(self, wake: Wake) -> Busy | Refused | None:
        state = await self._state(wake.session_id)
        if state.created_at is None:
            return Refused("the thread does not exist")
        if self._awaits_a_person(state):
            return Busy("the thread is stopped at another interrupt")
        return None

    async def has_reached(self, wake: Wake) -> bool:
        state = await self._state(wake.session_id)
        return _ran_last(wake, state) or _is_in_messages(wake, state)

    async def follow_up(self, wake: Wake) -> Any:
        state = await self._state(wake.session_id)
        own = [each for each in state.interrupts if _is_for(wake, each)]
        opening: Any
        if own:
            # By id, because a bare value would answer whichever interrupt came next.
            opening = Command(resume={own[0].id: wake.id})
        elif self._was_cut_off(state) and (_ran_last(wake, state) or _has_open_call(wake, state)):
            opening = None  # Carry on this follow-up, or the Turn that registered the wait.
        elif await self.has_reached(wake):
            return state.values
        else:
            await self._close_open_calls(state, only_waits=False)
            opening = {_MESSAGES: [HumanMessage(render(wake), id=wake.id, name="wakeon")]}
        config = merge_configs(
            self._config, _config(wake.session_id), {"metadata": {_WAKE_ID: wake.id}}
        )
        return await self._graph.ainvoke(opening, config, **self._options)

    async def intercept(
        self, request: ToolCallRequest, execute: Callable[[ToolCallRequest], Awaitable[_Answer]]
    ) -> _Answer:
        """Answer wakeon's tools, and refuse those that the Turn may not use."""
        call, config = request.tool_call, request.runtime.config
        thread = _thread(config)

        def answer(text: str, is_error: bool = False, **fields: Any) -> ToolMessage:
            status = "error" if is_error else "success"
            return ToolMessage(
                text, tool_call_id=call["id"], name=call["name"], status=status, **fields
            )

        if refusal := self.forbids(thread, call["name"]):
            return answer(refusal, is_error=True)
        if call["name"] not in WAIT_TOOLS:
            return await execute(request)

        key = _key(config, call["id"])
        if (wake := self.wake_of(thread)) and call_key(wake) == key:
            return answer(render(wake), id=wake.id)
        # Resuming runs the whole node again, and would repeat any call made beside this one.
        is_alone = len(_open_calls(request.state)) <= 1
        result = await self.call_tool(
            thread, call["name"], call["args"], key=key, is_alone=is_alone
        )
        if result.end_turn:
            wait = {"subscriptionId": result.end_turn.subscription_id, "question": result.question}
            # This returns only if something else resumed it. The wake then comes as a message.
            interrupt({"wakeon": wait})
        return answer(result.text, result.is_error)

    async def _close_open_calls(self, state: StateSnapshot, *, only_waits: bool) -> None:
        """New input discards an interrupt, and model APIs reject a call that has no answer."""
        answers = [
            ToolMessage(
                OVERTAKEN if call["name"] == WAIT else _CUT_OFF,
                tool_call_id=call["id"],
                name=call["name"],
            )
            for call in _open_calls(state.values)
            if call["name"] == WAIT or not only_waits
        ]
        if answers and state.tasks and not self._awaits_a_person(state):
            await self._graph.aupdate_state(state.config, {_MESSAGES: answers}, state.tasks[0].name)

    def _awaits_a_person(self, state: StateSnapshot) -> bool:
        if state.interrupts:
            return not all(map(_wait_in, state.interrupts))
        # A breakpoint leaves no mark in the state, so any stop that could be one counts as one.
        graphs = [self._graph, *(graph for _, graph in self._graph.get_subgraphs(recurse=True))]
        return any(
            graph.interrupt_after_nodes or {node, "*"} & {*graph.interrupt_before_nodes}
            for each in _nested(state)
            for node in each.next
            for graph in graphs
            if isinstance(graph, Pregel)
        )

    def _was_cut_off(self, state: StateSnapshot) -> bool:
        return bool(state.tasks) and not state.interrupts and not self._awaits_a_person(state)

    async def _state(self, thread: str) -> StateSnapshot:
        return await self._graph.aget_state(_config(thread), subgraphs=True)


def _config(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}


def _thread(config: RunnableConfig) -> str:
    if (thread := config.get("configurable", {}).get("thread_id")) is None:
        raise ValueError('A Turn needs a thread: `{"configurable": {"thread_id": ...}}`.')
    return str(thread)


def _key(config: RunnableConfig, call_id: str | None) -> str:
    """The same each time the node is entered, and unique even if a model reuses its call ids.

    It starts with the id of the outermost task, which the thread's state lists until it is done.
    """
    tasks = config["configurable"]["checkpoint_ns"]
    outermost = tasks.partition("|")[0].rpartition(":")[2]
    return f"{outermost}:{hashlib.sha256(f'{tasks} {call_id}'.encode()).hexdigest()[:32]}"


def _messages(state: Any) -> Sequence[Any]:
    found = state.get(_MESSAGES) if isinstance(state, Mapping) else getattr(state, _MESSAGES, state)
    return found or ()


def _open_calls(state: Any) -> list[Any]:
    """The tool calls of the last message, if it is the model's."""
    last = next(reversed(_messages(state)), None)
    return last.tool_calls if isinstance(last, AIMessage) else []


def _wait_in(stop: Interrupt) -> dict[str, Any] | None:
    return stop.value.get("wakeon") if isinstance(stop.value, dict) else None


def _is_for(wake: Wake, stop: Interrupt) -> bool:
    return (_wait_in(stop) or {}).get("subscriptionId") == wake.subscription_id


def _nested(state: StateSnapshot) -> Iterator[StateSnapshot]:
    yield state
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from _nested(task.state)


def _ran_last(wake: Wake, state: StateSnapshot) -> bool:
    return any((each.metadata or {}).get(_WAKE_ID) == wake.id for each in _nested(state))


def _is_in_messages(wake: Wake, state: StateSnapshot) -> bool:
    return any(getattr(each, "id", None) == wake.id for each in _messages(state.values))


def _has_open_call(wake: Wake, state: StateSnapshot) -> bool:
    return any((call_key(wake) or "").startswith(f"{task.id}:") for task in state.tasks)


def _misplaced(**_: Any) -> NoReturn:
    raise RuntimeError(
        "wakeon's tools need a graph that is run async, and either `host.tool_node(...)` or "
        "`middleware=[wrap_tool_call(host.intercept)]`."
    )
