"""The part of a Host that an agent framework lacks: one Turn at a time, and one per wake."""

import asyncio
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from inspect import isawaitable
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

from wakeon import tools
from wakeon.hosts.modes import Granted, may_use, stricter
from wakeon.hosts.turns import Turns
from wakeon.messages import backoff
from wakeon.messages.errors import BadSettings, StoreUnavailable, Unavailable
from wakeon.messages.request import Caller, Mode
from wakeon.messages.wake import Admission, Admitted, Busy, Refused, Wake
from wakeon.persistence.admissions import Admissions
from wakeon.system import WaitSystem

# The answer to a call that is still open when something else must enter the conversation.
OVERTAKEN = (
    "Another message came before any result. If this wait is still open, which `ListWaits` "
    "shows, its result will wake you in a message of its own; do not poll."
)
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 60

_log = logging.getLogger("wakeon")


@dataclass(frozen=True)
class FollowUp:
    """A follow-up Turn that has ended, with what the framework returned or raised."""

    wake: Wake
    result: Any = None
    error: Exception | None = None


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
        self._turns = Turns()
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
        """Store the wake in the Session's history, and run its Turn to the end.

        It is called again after a crash, and after an error for as long as the wake is not stored.
        """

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
                self._spawn(self._recover(self._within_mode(wake)))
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
            self._turns.release_follow_ups()

    @asynccontextmanager
    async def turn(self, session_id: str) -> AsyncIterator[None]:
        """Hold the Session while you run a person's Turn, so that no follow-up runs beside it."""
        await self._turns.take(session_id, None)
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
        return self._turns.wake_of(session_id)

    def forbids(self, session_id: str, tool: str) -> str | None:
        """What to tell the model in place of running this tool, if its Turn may not."""
        if may_use(tool, self._mode_in(session_id, "continue"), self._read_only):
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
        caller = Caller(
            session_id=session_id,
            workspace=self._workspace,
            mode=self._mode_in(session_id, self._mode),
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
            offer = self._offers[wake.id] = self._spawn(self._admit(self._within_mode(wake)))
            offer.add_done_callback(lambda _: self._offers.pop(wake.id))
        return await asyncio.shield(self._offers[wake.id])

    async def _admit(self, wake: Wake) -> Admission:
        if await self._admissions.has(wake.id):
            return Admitted()
        if wake.session_id in self._turns:
            return Busy()
        await self._turns.take(wake.session_id, wake)
        is_recorded = False
        try:
            if obstacle := await self.obstacle(wake):
                return obstacle
            await self._admissions.add(wake)
            is_recorded = True
        finally:
            if not is_recorded:
                # No idle signal: it would bring this same offer straight back.
                self._turns.release(wake.session_id)
        self._spawn(self._run(wake))
        return Admitted()

    async def _recover(self, wake: Wake) -> None:
        await self._turns.take(wake.session_id, wake)
        await self._run(wake)

    async def _run(self, wake: Wake) -> None:
        """It begins with the Session held, and leaves it free between attempts."""
        ended = None
        for attempt in count():
            try:
                if ended := ended or await self._attempt(wake):
                    await self._admissions.finish(wake.id)
                    break
            except Exception:
                _log.exception("The wake %s could not be stored, and will be tried again.", wake.id)
            finally:
                await self._release(wake.session_id)
            await asyncio.sleep(backoff.delay(attempt, _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS))
            await self._turns.take(wake.session_id, wake)
        assert ended is not None
        if ended.error is not None:
            _log.error("The follow-up for %s failed.", wake.id, exc_info=ended.error)
        if self._on_follow_up and isawaitable(reported := self._on_follow_up(ended)):
            await reported

    async def _attempt(self, wake: Wake) -> FollowUp | None:
        """A Turn that fails has had its wake. If it never got it, this raises or returns None."""
        if wake.mode == "notify":
            return FollowUp(wake)
        # The Session may have moved on since the admission.
        if not await self.has_reached(wake) and (obstacle := await self.obstacle(wake)):
            is_gone = isinstance(obstacle, Refused)
            return FollowUp(wake, error=LookupError(obstacle.reason)) if is_gone else None
        try:
            with self._turns.inside(wake.session_id):
                return FollowUp(wake, await self.follow_up(wake))
        except Exception as error:
            if not await self.has_reached(wake):
                raise
            return FollowUp(wake, error=error)

    def _within_mode(self, wake: Wake) -> Wake:
        """The Host may have been restarted with fewer rights than the wake was given."""
        return wake.model_copy(update={"mode": stricter(self._mode, wake.mode)})

    def _mode_in(self, session_id: str, most: Mode) -> Mode:
        return stricter(most, *(wake.mode for wake in self._turns.wakes_over(session_id)))

    async def _release(self, session_id: str) -> None:
        self._turns.release(session_id)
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
