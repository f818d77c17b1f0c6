"""The part of a Host that an agent framework lacks: one Turn at a time, and one per wake."""

import asyncio
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from inspect import isawaitable
from pathlib import Path
from typing import Any, Literal, Self

from wakeon import tools
from wakeon.hosts.modes import Granted, may_use, stricter
from wakeon.messages import backoff
from wakeon.messages.errors import BadSettings, StoreUnavailable, Unavailable
from wakeon.messages.request import Caller
from wakeon.messages.wake import Admission, Admitted, Busy, Refused, Wake
from wakeon.persistence.admissions import Admissions
from wakeon.system import WaitSystem

# The answer to a call that is still open when something else must enter the conversation.
OVERTAKEN = (
    "Another message came before any result. If this wait is still open, which `ListWaits` "
    "shows, its result will wake you in a message of its own; do not poll."
)
_ATTEMPTS, _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 1, 8

_log = logging.getLogger("wakeon")


@dataclass(frozen=True)
class FollowUp:
    """A follow-up Turn that has ended, with what the framework returned or raised."""

    wake: Wake
    result: Any = None
    error: Exception | None = None


class _Turn:
    def __init__(self, wake: Wake | None) -> None:
        self.wake = wake
        self.ended = asyncio.Event()


class FrameworkHost(ABC):
    """Subclass it with three methods. It must be the only one to run its Sessions.

    A wake is recorded before it is acknowledged, and stays on record until its Turn has ended,
    so a Turn that a crash cuts off is carried on at the next start.
    """

    # What must be done before it can open, for a subclass that is set up in two steps.
    _unready: str | None = None

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        mode: Literal["analyze", "continue"] = "analyze",
        read_only: Iterable[str] = (),
        workspace: str | os.PathLike[str] | None = None,
        on_follow_up: Callable[[FollowUp], Awaitable[object] | object] | None = None,
        drain_seconds: float = 5,
        **options: Any,
    ) -> None:
        """In `analyze` mode a follow-up can call only the tools named in `read_only`.

        `options` go to the `WaitSystem`.
        """
        if mode not in ("analyze", "continue"):
            raise BadSettings(f"`mode` is `analyze` or `continue`, and not `{mode}`.")
        if mode == "continue":
            options.setdefault("policy", Granted())
        self.waits = WaitSystem(path, host=self, **options)
        self._mode = mode
        self._read_only = frozenset([read_only] if isinstance(read_only, str) else read_only)
        self._workspace = None if workspace is None else str(Path(workspace).resolve())
        self._on_follow_up = on_follow_up
        self._drain_seconds = drain_seconds
        self._turns: dict[str, _Turn] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._offers: dict[str, asyncio.Task[Admission]] = {}
        self._opened = asyncio.Event()
        self._is_closing = False

    # What a framework adds

    @abstractmethod
    async def obstacle(self, wake: Wake) -> Busy | Refused | None:
        """Why the Session cannot take this wake, if it cannot. No Turn of it is running."""

    @abstractmethod
    async def follow_up(self, wake: Wake) -> Any:
        """Run the wake's Turn to its end. After a crash it is called again, to carry that on."""

    @abstractmethod
    async def has_reached(self, wake: Wake) -> bool:
        """Whether the wake is in the Session's stored history."""

    # What the application calls

    async def __aenter__(self) -> Self:
        if self._unready:
            raise RuntimeError(self._unready)
        self._opened.clear()
        self._is_closing = False
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.waits)
            store = self.waits.path.expanduser().resolve()
            self._admissions = await Admissions.open(store.with_name(f"{store.name}.admissions"))
            stack.push_async_callback(self._admissions.close)
            for wake in await self._admissions.unfinished():
                self._spawn(self._recover(wake))
            # Let each take its Session before anything else can.
            await asyncio.sleep(0)
            self._opened.set()
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_closing = True
        async with self._resources:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.until_idle(), self._drain_seconds)
            while self._tasks:
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks)
            # A task that is cancelled before its first step cannot give its Session back.
            for session_id in [name for name, turn in self._turns.items() if turn.wake]:
                await self._release(session_id)

    @asynccontextmanager
    async def turn(self, session_id: str) -> AsyncIterator[None]:
        """Hold the Session while you run a person's Turn, so that no follow-up runs beside it."""
        await self._take(session_id, None)
        try:
            # A full disk must not keep a person from speaking.
            with suppress(StoreUnavailable):
                await self.waits.person_spoke(session_id)
            yield
        finally:
            await self._release(session_id)

    async def until_idle(self) -> None:
        """Return when every follow-up that was admitted has ended."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    # What the framework's tools call

    def tool_definitions(self) -> list[tools.ToolDefinition]:
        return tools.definitions(self.waits.catalog)

    def wake_of(self, session_id: str) -> Wake | None:
        """The wake that started the Session's running Turn. None in a person's Turn."""
        turn = self._turns.get(session_id)
        return turn.wake if turn else None

    def forbids(self, session_id: str, tool: str) -> str | None:
        """What to tell the model in place of running this tool, if its Turn may not."""
        wake = self.wake_of(session_id)
        if wake is None or may_use(tool, wake.mode, self._read_only):
            return None
        return f"`{tool}` is not available in this Turn, which is read-only."

    async def call_tool(
        self,
        session_id: str,
        name: str,
        arguments: Mapping[str, Any],
        *,
        key: str,
        is_alone: bool = True,
    ) -> tools.ToolResult:
        """Answer one of wakeon's tools. The wake brings `key` back, as `call_key(wake)`.

        A framework that suspends a call needs it to be the only one in the model's message.
        """
        if session_id not in self._turns:
            raise RuntimeError(
                f"`{name}` was called in a Turn that the Host does not know of, so a follow-up "
                "could run beside it. Start each Turn through the Host, or inside `host.turn()`."
            )
        if name == tools.WAIT and not is_alone:
            text = f"Not waiting: call `{name}` by itself. To wait for several things, use a group."
            return tools.ToolResult(text=text, is_error=True)
        wake = self.wake_of(session_id)
        caller = Caller(
            session_id=session_id,
            workspace=self._workspace,
            mode=stricter(self._mode, wake.mode) if wake else self._mode,
            labels={"call": key},
        )
        return await self.waits.call_tool(name, arguments, caller, key=key)

    # What wakeon calls

    async def admit(self, wake: Wake) -> Admission:
        await self._opened.wait()
        if self._is_closing:
            return Busy("the Host is shutting down")
        # An offer that timed out goes on, and the next one shares its answer.
        if wake.id not in self._offers:
            offer = self._offers[wake.id] = self._spawn(self._admit(wake))
            offer.add_done_callback(lambda _: self._offers.pop(wake.id))
        return await asyncio.shield(self._offers[wake.id])

    async def _admit(self, wake: Wake) -> Admission:
        if await self._admissions.has(wake.id):
            return Admitted()
        if wake.session_id in self._turns:
            return Busy()
        await self._take(wake.session_id, wake)
        is_recorded = False
        try:
            if obstacle := await self.obstacle(wake):
                return obstacle
            await self._admissions.add(wake)
            is_recorded = True
        finally:
            if not is_recorded:
                # No idle signal: it would bring this same offer straight back.
                self._turns.pop(wake.session_id).ended.set()
        self._spawn(self._run(wake))
        return Admitted()

    async def _recover(self, wake: Wake) -> None:
        await self._take(wake.session_id, wake)
        await self._run(wake)

    async def _run(self, wake: Wake) -> None:
        try:
            ended = await self._run_to_its_end(wake)
        except Exception as error:
            ended = FollowUp(wake, error=error)
        finally:
            await self._release(wake.session_id)
        if ended.error is not None:
            _log.error("The follow-up for %s failed.", wake.id, exc_info=ended.error)
        if self._on_follow_up and isawaitable(reported := self._on_follow_up(ended)):
            await reported

    async def _run_to_its_end(self, wake: Wake) -> FollowUp:
        """A Turn that fails has had its wake. One that never got it is tried again."""
        ended = FollowUp(wake)
        for attempt in range(0 if wake.mode == "notify" else _ATTEMPTS):
            try:
                ended = FollowUp(wake, await self.follow_up(wake))
                break
            except Exception as error:
                ended = FollowUp(wake, error=error)
            with suppress(Exception):
                if await self.has_reached(wake):
                    break
            if attempt + 1 == _ATTEMPTS:
                return ended  # It stays on record for the next start.
            await asyncio.sleep(backoff.delay(attempt, _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS))
        await self._admissions.finish(wake.id)
        return ended

    async def _take(self, session_id: str, wake: Wake | None) -> None:
        while running := self._turns.get(session_id):
            await running.ended.wait()
        self._turns[session_id] = _Turn(wake)

    async def _release(self, session_id: str) -> None:
        self._turns.pop(session_id).ended.set()
        with suppress(Unavailable):
            await self.waits.session_idle(session_id)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def call_key(wake: Wake) -> str | None:
    """The key of the tool call that the wake answers."""
    return (wake.provenance.caller.labels or {}).get("call")
