"""Share a slow look-up, such as a token or a baseline, between the waits that ask at once."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

V = TypeVar("V")

MAX_ENTRIES = 4_096


def of_environment(environ: Mapping[str, str]) -> int:
    """Part of the key for whatever depends on it: a daemon takes on each client's."""
    return hash(frozenset(environ.items()))


class _Entry(NamedTuple, Generic[V]):
    value: V
    ticket: int
    loaded_at: float


class Memo(Generic[V]):
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._tickets = itertools.count()
        self._entries: OrderedDict[Hashable, _Entry[V]] = OrderedDict()
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def get(
        self,
        key: Hashable,
        load: Callable[[], Awaitable[V]],
        lifetime: float | Callable[[V], float] = 0,
    ) -> V:
        """A value that is under `lifetime` seconds old, or whose loading began after this call.

        With no lifetime it is therefore fit for a baseline.
        """
        asked = next(self._tickets)
        async with self._locks.setdefault(key, asyncio.Lock()):
            if entry := self._entries.get(key):
                seconds = lifetime(entry.value) if callable(lifetime) else lifetime
                if entry.ticket > asked or 0 <= self._now() - entry.loaded_at < seconds:
                    return entry.value
            ticket, began = next(self._tickets), self._now()
            self.forget(key)
            value = await load()
            self._entries[key] = _Entry(value, ticket, began)
            if len(self._entries) > MAX_ENTRIES:
                self._entries.popitem(last=False)
            return value

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)
