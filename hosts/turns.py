"""Which Turn holds each Session, for a framework that would run two at once."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from wakeon.messages.wake import Wake


class _Turn:
    def __init__(self, wake: Wake | None) -> None:
        self.wake = wake
        self.ended = asyncio.Event()


_enclosing: ContextVar[_Turn | None] = ContextVar("wakeon_turn", default=None)


class Turns:
    def __init__(self) -> None:
        self._running: dict[str, _Turn] = {}

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._running

    async def take(self, session_id: str, wake: Wake | None) -> None:
        """Wait for the Session to be free, and hold it. A person's Turn has no wake."""
        while running := self._running.get(session_id):
            await running.ended.wait()
        self._running[session_id] = _Turn(wake)

    def release(self, session_id: str) -> None:
        self._running.pop(session_id).ended.set()

    def release_follow_ups(self) -> None:
        for session_id in [name for name, turn in self._running.items() if turn.wake]:
            self.release(session_id)

    @contextmanager
    def inside(self, session_id: str) -> Iterator[None]:
        """Count all that is started from here as part of the Session's Turn.

        An agent that a tool runs has a Session of its own, and must gain no rights by that.
        """
        token = _enclosing.set(self._running[session_id])
        try:
            yield
        finally:
            _enclosing.reset(token)

    def wakes_over(self, session_id: str) -> list[Wake]:
        """The wakes whose modes bind this code: its Session's, and that of the Turn it is in."""
        turns = self._running.get(session_id), _enclosing.get()
        return [turn.wake for turn in turns if turn and turn.wake and not turn.ended.is_set()]

    def wake_of(self, session_id: str) -> Wake | None:
        turn = self._running.get(session_id)
        return turn.wake if turn else None
