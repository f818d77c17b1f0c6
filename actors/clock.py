"""The one source of time and timers."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Callable
from typing import Any

# The loop's own clock stops while a laptop sleeps, so wall time is consulted at least this often.
_SLICE_SECONDS = 5
# Timers fired before the Host's other work gets a turn.
_FIRED_AT_ONCE = 64
_STEP_SECONDS = 1


class Timer:
    __slots__ = ("argument", "callback", "is_delay")

    def __init__(self, callback: Callable[[Any], object], argument: Any, is_delay: bool) -> None:
        self.callback: Callable[[Any], object] | None = callback
        self.argument = argument
        self.is_delay = is_delay


class Clock:
    """UTC time, and any number of timers on one loop handle.

    `call_at` follows the wall clock through sleep and steps. `call_later` also ends early when
    the wall clock jumps ahead, but does not stretch when it is set back.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._cancelled = 0
        self._handle: asyncio.TimerHandle | None = None
        self._armed_for = 0.0
        self._offset = self.now() - self.monotonic()

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def call_at(self, when: float, callback: Callable[[Any], object], argument: Any) -> Timer:
        return self._add(when, Timer(callback, argument, is_delay=False))

    def call_later(self, delay: float, callback: Callable[[Any], object], argument: Any) -> Timer:
        return self._add(self._steady_now() + delay, Timer(callback, argument, is_delay=True))

    def cancel(self, timer: Timer | None) -> None:
        if timer is None or timer.callback is None:
            return
        timer.callback = timer.argument = None
        self._cancelled += 1
        if self._cancelled > max(len(self._heap) // 2, 64):
            self._heap = [entry for entry in self._heap if entry[2].callback is not None]
            heapq.heapify(self._heap)
            self._cancelled = 0

    async def sleep(self, seconds: float) -> None:
        over = asyncio.Event()
        timer = self.call_later(seconds, asyncio.Event.set, over)
        try:
            await over.wait()
        finally:
            self.cancel(timer)

    def _add(self, when: float, timer: Timer) -> Timer:
        heapq.heappush(self._heap, (when, next(self._order), timer))
        if self._handle is None or when < self._armed_for:
            self._arm()
        return timer

    def _next_due(self) -> float | None:
        while self._heap and self._heap[0][2].callback is None:
            heapq.heappop(self._heap)
            self._cancelled -= 1
        return self._heap[0][0] if self._heap else None

    def _arm(self) -> None:
        if self._handle is not None:
            self._handle.cancel()
            self._handle = None
        if (due := self._next_due()) is not None:
            now = self.now()
            self._armed_for = min(due, now + _SLICE_SECONDS)
            self._handle = asyncio.get_running_loop().call_later(self._armed_for - now, self._fire)

    def _fire(self) -> None:
        now = self._steady_now()
        try:
            for _ in range(_FIRED_AT_ONCE):
                if (due := self._next_due()) is None or due > now:
                    break
                timer = heapq.heappop(self._heap)[2]
                callback, timer.callback = timer.callback, None
                assert callback is not None
                callback(timer.argument)
        finally:
            self._arm()

    def _steady_now(self) -> float:
        """The time, after moving every delay along with a clock that was set back."""
        now = self.now()
        offset = now - self.monotonic()
        step, self._offset = offset - self._offset, offset
        if step < -_STEP_SECONDS:
            self._heap = [
                (when + step if timer.is_delay else when, order, timer)
                for when, order, timer in self._heap
            ]
            heapq.heapify(self._heap)
            self._arm()
        return now
