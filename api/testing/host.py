"""A Host that records what it is offered."""

import asyncio

from wakeon.messages.views import Change
from wakeon.messages.wake import Admission, Admitted, Busy, Refused, Wake
from wakeon.testing.idle import hang


class RecordingHost:
    """Reuse one across restarts of the system: its `turns` stand for the Host's own database."""

    def __init__(self, *, deduplicates: bool = True) -> None:
        self.deduplicates = deduplicates
        self.offers: list[Wake] = []
        self.turns: list[Wake] = []
        self.changes: list[Change] = []
        self.failure: str | None = None
        # Put Session ids in these to script the answers.
        self.busy: set[str] = set()
        self.gone: set[str] = set()
        self.hanging: set[str] = set()
        self._admitted: set[str] = set()
        self._turn_began = asyncio.Event()

    async def admit(self, wake: Wake) -> Admission:
        self.offers.append(wake)
        if self.deduplicates and wake.id in self._admitted:
            return Admitted()
        if wake.session_id in self.hanging:
            await hang()
        if wake.session_id in self.gone:
            return Refused("the Session is gone")
        if wake.session_id in self.busy:
            return Busy()
        self._admitted.add(wake.id)
        self.turns.append(wake)
        self._turn_began.set()
        return Admitted()

    def changed(self, change: Change) -> None:
        self.changes.append(change)

    def gave_up(self, reason: str) -> None:
        self.failure = reason

    async def wait_for_turns(self, count: int = 1, timeout: float = 30) -> list[Wake]:
        """Wait, in real time, until there have been this many Turns in all."""
        try:
            async with asyncio.timeout(timeout):
                while len(self.turns) < count:
                    self._turn_began.clear()
                    await self._turn_began.wait()
        except TimeoutError:
            summaries = [wake.summary for wake in self.turns]
            raise AssertionError(f"Expected {count} Turns, and got {summaries}") from None
        return self.turns
