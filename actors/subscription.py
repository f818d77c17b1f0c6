"""One actor per open subscription. It evaluates what its pollers read, and keeps its deadline."""

from dataclasses import dataclass
from typing import Any

from wakeon.actors.base import LoopActor
from wakeon.actors.clock import Timer
from wakeon.actors.poller import Interest, Leave, Poison, PollerActor, Snapshot
from wakeon.actors.providers import Providers, poller_address
from wakeon.actors.runtime import STORE_RETRY_SECONDS, SUPERVISOR, Reload, Runtime
from wakeon.actors.transitions import advance
from wakeon.adapters.contract import AccessDenied, CouldNotLook
from wakeon.messages.errors import StoreUnavailable
from wakeon.messages.evaluation import Pending
from wakeon.messages.lifecycle import Fail, GraceOver, Message, is_observed
from wakeon.messages.observation import Observed, Unobserved
from wakeon.messages.subscription import Subscription

# How long a last look may take, and at most how long failing ones are repeated.
GRACE_SECONDS = 30
_LAST_LOOK_RETRY_SECONDS = 1


class Look:
    """Ask the pollers for a look now: a deadline has come, or an earlier request may be lost."""


_LOOK = Look()


@dataclass
class _Overdue:
    """A deadline has passed, and its last look is under way."""

    deadline: float
    since: float  # monotonic
    failed: bool = False


class SubscriptionActor(LoopActor):
    superseded = (Snapshot, Look)

    def __init__(self, runtime: Runtime, providers: Providers, state: Subscription) -> None:
        super().__init__(runtime, f"subscription:{state.id}")
        self.state = state
        self._providers = providers
        self._timer: Timer | None = None
        # Never stored, so that a restart always gets a last look of its own.
        self._overdue: _Overdue | None = None
        # Results that the store could not take yet. The world may not show them a second time.
        self._unsaved: tuple[Message, ...] = ()

    def on_start(self) -> None:
        self.runtime.backoff_levels[self.state.backoff_level] += 1
        if self.state.crashes:
            self.runtime.crashed_before.add(self)
        self._look()

    def on_stop(self) -> None:
        self.runtime.backoff_levels[self.state.backoff_level] -= 1
        self.runtime.crashed_before.discard(self)
        self.runtime.clock.cancel(self._timer)
        if self.runtime.subscriptions.get(self.state.id) is self:
            del self.runtime.subscriptions[self.state.id]
        for position in range(len(self.state.members)):
            self._leave(position)

    def merge(self, older: Any, newer: Any) -> Any | None:
        if not isinstance(newer, Snapshot):
            return newer
        failed = isinstance(newer.value, CouldNotLook | Poison)
        if older.position != newer.position or failed != isinstance(older.value, CouldNotLook):
            return None
        return newer._replace(scheduled=older.scheduled or newer.scheduled)

    async def receive(self, message: Snapshot | Look | Unobserved | Fail) -> None:
        news: tuple[Message, ...] = ()
        if isinstance(message, Snapshot):
            news = self._evaluate(message)
        elif not isinstance(message, Look):
            news = (message,)
        if self._overdue is not None and any(isinstance(each, Unobserved) for each in news):
            self._overdue.failed = True
        if await self._commit(news) and await self._commit(self._expiry()):
            if isinstance(message, Look):
                self._look()
            elif self._overdue is not None or self.state.rule is not None:
                self._arm()

    def _evaluate(self, snapshot: Snapshot) -> tuple[Message, ...]:
        position, value = snapshot.position, snapshot.value
        if not is_observed(self.state, self.state.members[position], self.runtime.clock.now()):
            return ()
        if isinstance(value, Poison):
            raise value.error
        try:
            adapter, watch = self._providers.watch(self.state, position)
            if denial := self.runtime.host.denies_observing(watch):
                return (Fail(position, denial),)
            if not isinstance(value, CouldNotLook):
                found = adapter.evaluate(watch, value)
                began_at, scheduled = snapshot.began_at, snapshot.scheduled
                return (Observed(position, found, began_at, scheduled, adapter.polls),)
        except CouldNotLook as error:
            value = error
        return (Unobserved(position, str(value), value.retry_at, isinstance(value, AccessDenied)),)

    async def _commit(self, news: tuple[Message, ...]) -> bool:
        """Commit, then take on the new state. False if the actor has ended or must try later."""
        waiting, self._unsaved = (*self._unsaved, *news), ()
        for index, message in enumerate(waiting):
            before = self.state
            try:
                after = await advance(self.runtime, self.address, before, message)
            except StoreUnavailable:
                self._keep(waiting[index:])
                return False
            if after is None:
                # Another writer came first, or an earlier commit of unknown fate did land.
                self.runtime.tell(SUPERVISOR, Reload(before.id))
                self._keep(waiting[index:])
                return False
            self.runtime.backoff_levels[before.backoff_level] -= 1
            self.runtime.backoff_levels[after.backoff_level] += 1
            self.state = after
            if not after.is_open:
                self.stop()
                return False
            for position, member in enumerate(after.members):
                if member is not before.members[position]:
                    self._seat(position, look_now=False)
        return True

    def _keep(self, unsaved: tuple[Message, ...]) -> None:
        results = {
            each.member: each
            for each in reversed(unsaved)
            if isinstance(each, Observed) and not isinstance(each.evaluation, Pending)
        }
        self._unsaved = tuple(results.values())
        # Time that the store was away must not use up the grace for a last look.
        self._overdue = None
        self._set_timer(self.runtime.clock.call_later(STORE_RETRY_SECONDS, _prompt, self))

    def _look(self) -> None:
        deadline, now = self._deadline(), self.runtime.clock.now()
        if now >= deadline and (self._overdue is None or self._overdue.deadline != deadline):
            self._overdue = _Overdue(deadline, self.runtime.clock.monotonic())
        for position in range(len(self.state.members)):
            self._seat(position, look_now=True)
        self._arm()

    def _seat(self, position: int, *, look_now: bool) -> None:
        state, now = self.state, self.runtime.clock.now()
        member = state.members[position]
        if not is_observed(state, member, now):
            self._leave(position)
            return
        try:
            adapter, watch = self._providers.watch(state, position)
        except CouldNotLook as parked:
            if look_now:
                self.tell(Unobserved(position, str(parked)))
            return
        if look_now and (denial := self.runtime.host.denies_observing(watch)):
            self.tell(Fail(position, denial))
        elif poller := PollerActor.reach(self.runtime, adapter):
            poller.tell(Interest(state, position, look_now, now >= member.target.deadline))

    def _leave(self, position: int) -> None:
        target = self.state.members[position].target
        leave = Leave(target.resource_id, (self.state.id, position))
        self.runtime.tell(poller_address(target.connection), leave)

    def _deadline(self) -> float:
        """The nearest deadline of a member that has not ended."""
        open_members = (each for each in self.state.members if each.result is None)
        return min((each.target.deadline for each in open_members), default=self.state.deadline)

    def _expiry(self) -> tuple[Message, ...]:
        """Give up on the last look when it cannot happen, keeps failing or does not come back."""
        state, deadline = self.state, self._deadline()
        if self.runtime.clock.now() < deadline:
            return ()
        if state.question is not None or not state.members:
            return (GraceOver(deadline),)
        if self._overdue is None or self._overdue.deadline != deadline:
            return ()
        overdue = self.runtime.clock.monotonic() - self._overdue.since
        grace: float = GRACE_SECONDS
        if self._overdue.failed:
            # Someone who set a short time limit does not want a long grace.
            grace = min(max((deadline - state.created_at) / 10, 1), GRACE_SECONDS)
        return (GraceOver(deadline),) if overdue >= grace else ()

    def _arm(self) -> None:
        clock, deadline = self.runtime.clock, self._deadline()
        if (
            self._overdue is not None
            and self._overdue.deadline == deadline
            and clock.now() >= deadline
        ):
            waited = clock.monotonic() - self._overdue.since
            pause = max(waited, _LAST_LOOK_RETRY_SECONDS)
            self._set_timer(clock.call_later(min(pause, GRACE_SECONDS - waited), _prompt, self))
        else:
            self._overdue = None
            self._set_timer(clock.call_at(deadline, _prompt, self))

    def _set_timer(self, timer: Timer) -> None:
        self.runtime.clock.cancel(self._timer)
        self._timer = timer


def _prompt(actor: SubscriptionActor) -> None:
    actor.tell(_LOOK)
