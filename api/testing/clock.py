"""A clock that moves only when told to."""

from wakeon.actors.clock import Clock


class FakeClock(Clock):
    """Pass it as `WaitSystem(clock=...)`, and move it with `wakeon.testing.advance`."""

    def __init__(self, start: float = 1_800_000_000) -> None:
        self._wall = float(start)
        self._monotonic = 1_000.0
        super().__init__()

    def now(self) -> float:
        return self._wall

    def monotonic(self) -> float:
        return self._monotonic

    def jump(self, seconds: float) -> None:
        """Move the wall clock alone, as a laptop's sleep or a correction does. It may go back."""
        self._wall += seconds
        self._steady_now()

    def tick(self, limit: float) -> bool:
        """Go to the next timer and fire it. False, and at `limit`, if there is none until then."""
        due = self._next_due()
        fires = due is not None and due <= limit
        target = max(due if due is not None and fires else limit, self._wall)
        self._monotonic += target - self._wall
        self._wall = target
        if fires:
            self._fire()
        return fires

    def _arm(self) -> None:
        """Real time fires nothing."""
