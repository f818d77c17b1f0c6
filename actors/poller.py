"""One actor per connection reads its resources. One read serves every wait on a resource."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeon.actors import quota
from wakeon.actors.base import LoopActor
from wakeon.actors.clock import Timer
from wakeon.actors.log import warn
from wakeon.actors.providers import Hinted, poller_address
from wakeon.actors.runtime import CHUNK, Runtime
from wakeon.actors.schedule import Demand, DueTimes, ReadQueue, Seat, Watched
from wakeon.adapters.contract import AnyAdapter, AnyWatch, CouldNotLook, Throttled, Watch
from wakeon.messages.subscription import Subscription


class Interest(NamedTuple):
    """Observe this member, as it now stands."""

    subscription: Subscription
    position: int
    look_now: bool = False
    last_look: bool = False


class Leave(NamedTuple):
    key: str
    seat: Seat


@dataclass(frozen=True, slots=True)
class Recheck:
    """Read once for a wait that has ended, and settle the future with the snapshot."""

    watch: AnyWatch
    done: asyncio.Future[Any]


class Tick:
    """A poll is due, or a pause is over."""


class Snapshot(NamedTuple):
    """To a subscription: what a read returned, or a `CouldNotLook`, or a `Poison`."""

    position: int
    value: Any
    began_at: float
    scheduled: bool


class Poison(NamedTuple):
    """Reading for this wait alone raised something that is not a `CouldNotLook`."""

    error: Exception


class PollerActor(LoopActor):
    def __init__(self, runtime: Runtime, adapter: AnyAdapter) -> None:
        super().__init__(runtime, poller_address(adapter.context.connection))
        self.adapter = adapter
        self._resources: dict[str, Watched] = {}
        self._queue = ReadQueue()
        self._due = DueTimes()
        self._reads = 0
        self._throttle: Throttled | None = None
        self._throttle_timer: Timer | None = None
        self._timer: Timer | None = None
        self._timer_due: float | None = None
        self._offset = runtime.clock.now() - runtime.clock.monotonic()

    @classmethod
    def reach(cls, runtime: Runtime, adapter: AnyAdapter) -> LoopActor | None:
        """The adapter's poller, started on first use. None while it restarts."""
        address = poller_address(adapter.context.connection)
        if address not in runtime.services and address not in runtime.restarting:
            runtime.start(cls(runtime, adapter), runtime.services, address)
        return runtime.services.get(address)

    async def receive(self, message: Interest | Leave | Hinted | Recheck | Tick) -> None:
        match message:
            case Interest():
                self._seat(message)
            case Leave(key, seat):
                if resource := self._resources.get(key):
                    resource.seats.pop(seat, None)
                    self._release(resource)
            case Hinted(keys):
                for key in keys:
                    if resource := self._resources.get(key):
                        self._demand(resource).everyone = True
            case Recheck() if self._throttle is not None:
                _answer(message, self._throttle)
            case Recheck():
                self._demand(self._resource(message.watch.key)).rechecks.append(message)
            case Tick():
                self._queue_due_polls()
        # Letting the mailbox drain first is what fills a batch.
        if not self.mailbox_depth or self._queue.length >= self.adapter.batch_size:
            self._start_reads()

    def on_stop(self) -> None:
        self.runtime.clock.cancel(self._timer)
        self.runtime.clock.cancel(self._throttle_timer)
        for resource in self._resources.values():
            for recheck in resource.demand.rechecks if resource.demand else ():
                self.on_dead_letter(recheck)
            self._call(self.adapter.detach, resource.key)

    def on_dead_letter(self, message: Any) -> None:
        if isinstance(message, Recheck):
            _answer(message, CouldNotLook("its poller restarted"))

    def describe(self) -> tuple[str, ...]:
        load = f"{len(self._resources)} watched, {self._reads} reading, {self._queue.length} due"
        return (load, *([str(self._throttle)] if self._throttle else []), *self.adapter.notes())

    def _seat(self, interest: Interest) -> None:
        subscription, seat = interest.subscription, (interest.subscription.id, interest.position)
        member = subscription.members[interest.position]
        resource = self._resource(member.target.resource_id)
        resource.seats[seat] = subscription
        if interest.look_now:
            self._demand(resource, urgent=interest.last_look).seats[seat] = None
        if member.due_at is not None:
            # The cap guards against a time that was stored before the clock was set back.
            latest = self._now() + self.runtime.settings.polling.max_seconds
            self._due.no_later_than(resource, min(member.due_at, latest))
            self._arm()

    def _resource(self, key: str) -> Watched:
        if key not in self._resources:
            self._resources[key] = Watched(key)
            self._call(self.adapter.attach, key)
        return self._resources[key]

    def _release(self, resource: Watched) -> None:
        wanted = (
            resource.seats or resource.reading or (resource.demand and resource.demand.rechecks)
        )
        if not wanted:
            del self._resources[resource.key]
            resource.demand = resource.due_at = None
            self._call(self.adapter.detach, resource.key)

    def _call(self, hook: Any, key: str) -> None:
        try:
            hook(key)
        except Exception as error:
            # Hints only make a wait quicker, so polling carries on without them.
            warn("adapter_hook_failed", error, poller=self.address, hook=hook.__name__)

    def _demand(self, resource: Watched, *, urgent: bool = False) -> Demand:
        is_new = resource.demand is None
        demand = resource.demand = resource.demand or Demand()
        if not resource.reading and (is_new or (urgent and not demand.urgent)):
            self._queue.add(resource, urgent=urgent)
        demand.urgent |= urgent
        return demand

    def _now(self) -> float:
        clock = self.runtime.clock
        now = clock.now()
        offset = now - clock.monotonic()
        step, self._offset = offset - self._offset, offset
        if step < -1:
            self._due.shift(step)
            self._timer_due = None
        return now

    def _arm(self) -> None:
        now, due_at = self._now(), self._due.earliest()
        if due_at is not None and (self._timer_due is None or due_at < self._timer_due):
            self.runtime.clock.cancel(self._timer)
            self._timer = self.runtime.clock.call_later(due_at - now, self.tell, Tick())
            self._timer_due = due_at

    def _queue_due_polls(self) -> None:
        now, count = self._now() + 0.001, 0  # A timer's sum can round to just before its time.
        soon = now + self.runtime.settings.polling.base_seconds
        # Room in the last batch goes to polls that are nearly due, which then stay in step.
        while resource := self._due.pop(soon if count % self.adapter.batch_size else now):
            demand = self._demand(resource)
            demand.everyone = demand.scheduled = True
            count += 1
            if count >= 16 * CHUNK and count % self.adapter.batch_size == 0:
                break
        self._timer_due = None
        self._arm()

    def _start_reads(self) -> None:
        while self._reads < self.adapter.concurrency:
            paused = self._throttle is not None
            batch = self._queue.take(self.adapter.batch_size, only_urgent=paused)
            if not batch:
                return
            self._reads += 1
            self.run_beside(self._serve, batch)

    async def _serve(self, batch: list[tuple[Watched, Demand]]) -> None:
        runtime = self.runtime
        quota.urgent.set(any(demand.urgent for _, demand in batch))
        began_at = runtime.clock.now()
        served: dict[str, dict[Seat | Recheck, AnyWatch]] = {}
        try:
            for resource, demand in batch:
                if watches := await self._watches(resource, demand):
                    served[resource.key] = watches
            await runtime.point(self.address, "before:read")
            values = await self._read({key: [*each.values()] for key, each in served.items()})
            await runtime.point(self.address, "after:read")

            told = 0
            for resource, demand in batch:
                for asker, watch in served.get(resource.key, {}).items():
                    if isinstance(asker, Recheck):
                        _answer(asker, values[watch])
                    elif actor := runtime.subscriptions.get(asker[0]):
                        actor.tell(Snapshot(asker[1], values[watch], began_at, demand.scheduled))
                        if (told := told + 1) % CHUNK == 0:
                            await asyncio.sleep(0)
        finally:
            for _, demand in batch:
                for recheck in demand.rechecks:
                    self.on_dead_letter(recheck)

        self._reads -= 1
        for resource, _ in batch:
            resource.reading = False
            if resource.demand is not None:
                self._queue.add(resource, urgent=resource.demand.urgent)
            self._release(resource)
        self._start_reads()

    async def _watches(self, resource: Watched, demand: Demand) -> dict[Seat | Recheck, AnyWatch]:
        watches: dict[Seat | Recheck, AnyWatch] = {each: each.watch for each in demand.rechecks}
        for count, seat in enumerate(list(resource.seats if demand.everyone else demand.seats), 1):
            if subscription := resource.seats.get(seat):
                watches[seat] = Watch(self.adapter, subscription, seat[1])
            if count % (16 * CHUNK) == 0:
                await asyncio.sleep(0)
        return watches

    async def _read(self, batch: Mapping[str, list[AnyWatch]]) -> dict[AnyWatch, Any]:
        """What each watch gets. A batch that crashes is halved until the cause stands alone."""
        if not batch:
            return {}
        runtime, adapter = self.runtime, self.adapter
        try:
            # A source that reads the store, as signals do, has no poll to make up for a failure.
            found = await runtime.persistently(
                lambda: runtime.bounded(adapter.read_seconds, adapter.read_many(batch))
            )
            values = {key: found[key] for key in batch}
        except CouldNotLook as error:
            values = dict.fromkeys(batch, error)
        except TimeoutError:
            values = dict.fromkeys(batch, CouldNotLook("the provider did not answer in time"))
        except OSError as error:
            cause = error.strerror or type(error).__name__
            values = dict.fromkeys(batch, CouldNotLook(f"the provider could not be read: {cause}"))
        except Exception as error:
            watches = [watch for each in batch.values() for watch in each]
            if len(watches) == 1:
                return {watches[0]: Poison(error)}
            half = len(watches) // 2
            return await self._read(_by_key(watches[:half])) | await self._read(
                _by_key(watches[half:])
            )
        for value in values.values():
            if isinstance(value, Throttled):
                self._pause(value)
        return {watch: values[key] for key, watches in batch.items() for watch in watches}

    def _pause(self, throttle: Throttled) -> None:
        clock = self.runtime.clock
        # The quota actor holds the real pause. This one only keeps the queue in order meanwhile.
        seconds = (throttle.retry_at or 0) - clock.now()
        clock.cancel(self._throttle_timer)
        self._throttle = throttle
        self._throttle_timer = clock.call_later(
            min(seconds, self.runtime.settings.polling.max_seconds), self._resume, Tick()
        )

    def _resume(self, tick: Tick) -> None:
        self._throttle = None
        self.tell(tick)


def _by_key(watches: list[AnyWatch]) -> dict[str, list[AnyWatch]]:
    batch: dict[str, list[AnyWatch]] = {}
    for watch in watches:
        batch.setdefault(watch.key, []).append(watch)
    return batch


def _answer(recheck: Recheck, value: Any) -> None:
    if not recheck.done.done():
        recheck.done.set_result(value)
