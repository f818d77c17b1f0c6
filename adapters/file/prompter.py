"""Pace the hints for one path, so that a file written without pause costs ten looks a second."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

GAP_SECONDS = 0.1
# The first few hints after a lull are not held at all.
_BURST_SECONDS = 0.6


class Prompter:
    """Safe in any thread. It paces real events, so it keeps real time and not the system's."""

    __slots__ = ("_free_at", "_is_waiting", "_loop", "gap", "now")

    def __init__(self, loop: asyncio.AbstractEventLoop, hint: Callable[[], None]) -> None:
        self.now = hint
        self.gap = GAP_SECONDS
        self._loop = loop
        self._free_at = 0.0
        self._is_waiting = False

    def soon(self) -> None:
        if not self._is_waiting:
            self._is_waiting = True
            now = time.monotonic()
            self._free_at = max(self._free_at, now - _BURST_SECONDS) + self.gap
            self._call_later(self._free_at - now, self._fire)

    def after(self, seconds: float) -> None:
        self._call_later(seconds, self.soon)

    def _fire(self) -> None:
        self._is_waiting = False
        self.now()

    def _call_later(self, seconds: float, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, callback)
