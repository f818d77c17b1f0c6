"""Spare a new wait's first look a request, when its resource was read a moment ago."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

from wakeon.adapters.contract import AnyWatch, Context

V = TypeVar("V")


class FirstLooks(Generic[V]):
    """A wait counts as new until it has a cursor, so every `Pending` must set one."""

    def __init__(self, context: Context[Any]) -> None:
        self._now = context.now
        self._lifetime = context.polling.base_seconds
        self._recent: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()

    def keep(self, key: Hashable, began_at: float, snapshot: V) -> None:
        if key not in self._recent or self._recent[key][0] <= began_at:
            self._recent[key] = (began_at, snapshot)
            self._recent.move_to_end(key)
        while self._recent and self.recent(oldest := next(iter(self._recent))) is None:
            del self._recent[oldest]

    def recent(self, key: Hashable) -> V | None:
        began_at, snapshot = self._recent.get(key, (0, None))
        return snapshot if 0 <= self._now() - began_at < self._lifetime else None

    def serving(self, key: Hashable, watches: Sequence[AnyWatch]) -> V | None:
        """The recent snapshot, if it will do for all of these waits."""
        return self.recent(key) if are_new(watches, self._now(), self._lifetime) else None


def are_new(watches: Sequence[AnyWatch], now: float, seconds: float) -> bool:
    """Whether this is the first look of each wait, and the last of none."""
    return all(
        watch.cursor is None and now < min(watch.registered_at + seconds, watch.deadline)
        for watch in watches
    )
