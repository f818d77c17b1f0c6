"""Which resources of one connection to read next."""

import heapq
import itertools
from collections import OrderedDict, deque
from typing import Any

from wakeon.messages.subscription import Subscription

Seat = tuple[str, int]  # a subscription's id and a member's position


class Demand:
    """Everything that the next read of a resource must serve, however often it was asked for."""

    __slots__ = ("everyone", "rechecks", "scheduled", "seats", "urgent")

    def __init__(self) -> None:
        self.everyone = False
        self.scheduled = False
        self.urgent = False
        # A newcomer's first look serves it alone, or n waits on one resource would cost n squared.
        self.seats: dict[Seat, None] = {}
        self.rechecks: list[Any] = []


class Watched:
    """One resource and the waits on it."""

    __slots__ = ("demand", "due_at", "key", "reading", "seats")

    def __init__(self, key: str) -> None:
        self.key = key
        self.seats: dict[Seat, Subscription] = {}
        self.demand: Demand | None = None
        self.due_at: float | None = None
        self.reading = False


class ReadQueue:
    """Last looks go first. Sessions then take turns, so that a thousand waits starve no other."""

    def __init__(self) -> None:
        self._urgent: deque[Watched] = deque()
        self._turns: OrderedDict[str, deque[Watched]] = OrderedDict()
        self.length = 0

    def add(self, resource: Watched, *, urgent: bool) -> None:
        self.length += 1
        if urgent:
            self._urgent.append(resource)
            return
        first = next(iter(resource.seats.values()), None)
        self._turns.setdefault(first.caller.session_id if first else "", deque()).append(resource)

    def take(self, count: int, *, only_urgent: bool) -> list[tuple[Watched, Demand]]:
        """Up to `count` resources that want a read, now marked as being read."""
        taken: list[tuple[Watched, Demand]] = []
        while len(taken) < count and (self._urgent or (self._turns and not only_urgent)):
            resource = self._urgent.popleft() if self._urgent else self._next_in_turn()
            self.length -= 1
            # One that became urgent while it waited is queued twice.
            if resource.demand is not None and not resource.reading:
                taken.append((resource, resource.demand))
                resource.demand, resource.reading = None, True
        return taken

    def _next_in_turn(self) -> Watched:
        session_id, waiting = next(iter(self._turns.items()))
        resource = waiting.popleft()
        if waiting:
            self._turns.move_to_end(session_id)
        else:
            del self._turns[session_id]
        return resource


class DueTimes:
    """When each resource is next polled: at the earliest time that any of its waits asked for."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Watched]] = []
        self._order = itertools.count()

    def no_later_than(self, resource: Watched, due_at: float) -> None:
        if resource.due_at is None or due_at < resource.due_at:
            resource.due_at = due_at
            heapq.heappush(self._heap, (due_at, next(self._order), resource))

    def earliest(self) -> float | None:
        while self._heap and self._heap[0][2].due_at != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def pop(self, until: float) -> Watched | None:
        if (due_at := self.earliest()) is None or due_at > until:
            return None
        resource = heapq.heappop(self._heap)[2]
        resource.due_at = None
        return resource

    def shift(self, seconds: float) -> None:
        """Follow a clock that was set back."""
        resources = [resource for due, _, resource in self._heap if resource.due_at == due]
        self._heap = []
        for resource in dict.fromkeys(resources):
            due_at, resource.due_at = resource.due_at, None
            self.no_later_than(resource, (due_at or 0) + seconds)
