"""The delivery actor offers wakes to the Host: claim, offer, settle. One at a time per Session.

The store is the truth. What is kept here only says which wakes to try, and when.
"""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from wakeon.actors.base import LoopActor
from wakeon.actors.clock import Timer
from wakeon.actors.freshness import is_held_back, refreshed
from wakeon.actors.log import warn
from wakeon.actors.providers import Providers
from wakeon.actors.runtime import CHUNK, DELIVERY, STORE_RETRY_SECONDS, Runtime
from wakeon.actors.transitions import Revisit
from wakeon.messages import backoff
from wakeon.messages.errors import StoreUnavailable, WakeonError
from wakeon.messages.lifecycle import Deliver, turn_id
from wakeon.messages.text import one_line
from wakeon.messages.views import UndeliveredWake
from wakeon.messages.wake import Admitted, Busy, Delivery, Refused, StoredWake, Wake
from wakeon.persistence import wakes

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1, 300
_UNKNOWN_FATE = "it may have started a Turn, and this Host cannot tell; redeliver it if not"


class Idle(NamedTuple):
    """The Session can take a Turn now. With no id, every Session can."""

    session_id: str | None


class Retry(NamedTuple):
    subscription_id: str
    session_id: str


class Recover:
    """Take on every undelivered wake in the store."""


class _Entry:
    __slots__ = ("attempts", "delivery", "fresh", "held", "subscription_id", "timer", "was_busy")

    def __init__(self, subscription_id: str) -> None:
        self.subscription_id = subscription_id
        # The wake as it was just committed, which spares its first offer a read of the store.
        self.fresh: Wake | None = None
        self.delivery: Delivery = "pending"
        self.attempts = 0
        self.held: str | None = None
        self.timer: Timer | None = None
        self.was_busy = False


class _Line:
    """The undelivered wakes of one Session."""

    __slots__ = ("due", "entries", "idled", "server", "session_id")

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.entries: dict[str, _Entry] = {}
        self.due: dict[str, _Entry] = {}
        self.server: asyncio.Task[None] | None = None
        # An idle signal came while an offer was in flight, so "busy" may already be out of date.
        self.idled = False


class DeliveryActor(LoopActor):
    def __init__(self, runtime: Runtime, providers: Providers) -> None:
        super().__init__(runtime, DELIVERY)
        self._providers = providers
        self._lines: dict[str, _Line] = {}
        self._slots = asyncio.Semaphore(runtime.host.offers_at_once)
        self._is_draining = False

    def on_start(self) -> None:
        self.tell(Recover())

    def on_stop(self) -> None:
        for line in self._lines.values():
            for entry in line.entries.values():
                self.runtime.clock.cancel(entry.timer)

    async def receive(self, message: Deliver | Revisit | Retry | Idle | Recover) -> None:
        match message:
            case Deliver(wake):
                self._take_on(wake.subscription_id, wake.session_id, wake)
            case Revisit(subscription_id, session_id) | Retry(subscription_id, session_id):
                line, entry = self._entry(subscription_id, session_id)
                entry.fresh = None
                self._make_due(line, entry)
            case Idle(session_id):
                await self._idle(session_id)
            case Recover():
                self.run_beside(self._recover)

    async def drain(self) -> None:
        """Start no new offer, and wait for those in flight."""
        self._is_draining = True
        if servers := [line.server for line in self._lines.values() if line.server]:
            await asyncio.wait(servers)

    @property
    def undelivered_count(self) -> int:
        return sum(len(line.entries) for line in self._lines.values())

    def undelivered(self) -> Iterator[UndeliveredWake]:
        for line in self._lines.values():
            for entry in line.entries.values():
                yield UndeliveredWake(
                    subscription_id=entry.subscription_id,
                    session_id=line.session_id,
                    delivery=entry.delivery,
                    attempts=entry.attempts,
                    held=entry.held,
                )

    async def _recover(self) -> None:
        runtime = self.runtime
        rows = await runtime.persistently(lambda: runtime.query(wakes.undelivered))
        for count, (subscription_id, session_id) in enumerate(rows, 1):
            self._take_on(subscription_id, session_id, None)
            if count % CHUNK == 0:
                await asyncio.sleep(0)

    async def _idle(self, session_id: str | None) -> None:
        for count, name in enumerate([*self._lines] if session_id is None else [session_id], 1):
            if line := self._lines.get(name):
                line.idled = True
                for entry in line.entries.values():
                    if entry.timer is not None:
                        self._make_due(line, entry)
            if count % CHUNK == 0:
                await asyncio.sleep(0)

    def _take_on(self, subscription_id: str, session_id: str, fresh: Wake | None) -> None:
        line = self._lines.get(session_id)
        if line is None or subscription_id not in line.entries:
            line, entry = self._entry(subscription_id, session_id)
            entry.fresh = fresh
            self._make_due(line, entry)

    def _entry(self, subscription_id: str, session_id: str) -> tuple[_Line, _Entry]:
        line = self._lines.get(session_id) or self._lines.setdefault(session_id, _Line(session_id))
        if subscription_id not in line.entries:
            line.entries[subscription_id] = _Entry(subscription_id)
        return line, line.entries[subscription_id]

    def _make_due(self, line: _Line, entry: _Entry) -> None:
        self.runtime.clock.cancel(entry.timer)
        entry.timer = None
        line.due[entry.subscription_id] = entry
        if line.server is None and not self._is_draining:
            line.server = self.run_beside(self._serve, line)

    async def _serve(self, line: _Line) -> None:
        while line.due and not self._is_draining:
            batch = list(islice(line.due.values(), self.runtime.host.wakes_per_turn))
            for entry in batch:
                del line.due[entry.subscription_id]
            try:
                async with self._slots:
                    await self._deliver(line, batch)
            except StoreUnavailable:
                for entry in batch:
                    self._retry_in(STORE_RETRY_SECONDS, line, entry)
        line.server = None
        if not line.entries:
            del self._lines[line.session_id]

    async def _deliver(self, line: _Line, batch: list[_Entry]) -> None:
        if self._is_draining:
            return
        in_doubt: dict[str, None] = {}
        unclaimed = []
        for entry in batch:
            stored, is_fresh = await self._load(entry)
            if stored is None or stored.delivery not in ("pending", "claimed", "uncertain"):
                self._forget(line, entry)
            elif stored.delivery == "claimed":
                in_doubt[stored.wake.turn_id] = None
            elif stored.delivery == "pending" and (
                wake := await self._prepare(line, stored, is_fresh)
            ):
                unclaimed.append(wake)
        for turn in in_doubt:
            await self._offer_again(line, turn)
        together: dict[str | None, list[Wake]] = {}
        alone = []
        for wake in unclaimed:
            if self.runtime.host.takes_together(wake):
                together.setdefault(wake.provenance.caller.host, []).append(wake)
            else:
                alone.append([wake])
        for group in [*together.values(), *alone]:
            await self._claim_and_offer(line, group)

    async def _claim_and_offer(self, line: _Line, unclaimed: list[Wake]) -> None:
        # Not the stored id: after a busy answer, that can be the id of another wake's Turn.
        turn = turn_id(unclaimed[0].subscription_id)
        unclaimed = [
            wake if wake.turn_id == turn else wake.model_copy(update={"turn_id": turn})
            for wake in unclaimed
        ]
        claimed = await self.commit(wakes.claim, unclaimed)
        for wake in unclaimed:
            entry = line.entries[wake.subscription_id]
            if any(wake is each for each in claimed):
                entry.delivery = "claimed"
            else:
                self._make_due(line, entry)  # The store will say who came first.
        if claimed:
            await self._offer(line, claimed, in_doubt=False)

    async def _offer_again(self, line: _Line, turn: str) -> None:
        """Repeat an offer of unknown fate: the same bytes, until the Host says it has no Turn."""
        # All of the Turn's wakes, due or not, or the rest would come later under the same id.
        offered = await self.runtime.query(wakes.claimed_for_turn, line.session_id, turn)
        for wake in offered:
            self._entry(wake.subscription_id, line.session_id)
        if not all(map(self.runtime.host.deduplicates, offered)):
            await self._settle(line, offered, "uncertain", _UNKNOWN_FATE)
            return
        if all(line.entries[wake.subscription_id].was_busy for wake in offered):
            checked = [await self._prepare(line, StoredWake(w, "claimed"), False) for w in offered]
            offered = await self.commit(wakes.claim, [*filter(None, checked)], "claimed")
        if offered:
            await self._offer(line, offered, in_doubt=True)

    async def _load(self, entry: _Entry) -> tuple[StoredWake | None, bool]:
        wake, entry.fresh = entry.fresh, None
        if wake is not None:
            return StoredWake(wake), not is_held_back(wake, self.runtime.clock.now())
        stored = await self.runtime.query(wakes.load, entry.subscription_id)
        if stored is not None:
            entry.delivery, entry.attempts = stored.delivery, stored.attempts
            entry.held = stored.held
        return stored, False

    async def _prepare(self, line: _Line, stored: StoredWake, is_fresh: bool) -> Wake | None:
        wake = stored.wake
        if not is_fresh:
            wake = await refreshed(self.runtime, self._providers, wake)
        try:
            allowed = self.runtime.host.authorise(wake)
        except Exception as error:
            warn("policy_failed", error, wake=wake.id)
            cause = f"the policy raised {type(error).__name__}"
            await self._settle(line, [wake], stored.delivery, cause)
            return None
        if isinstance(allowed, Refused):
            await self._settle(line, [wake], "refused", allowed.reason)
            return None
        return allowed

    async def _offer(self, line: _Line, offered: list[Wake], *, in_doubt: bool) -> None:
        runtime = self.runtime
        await runtime.point(DELIVERY, "before:admit")
        line.idled = False
        for wake in offered:
            line.entries[wake.subscription_id].was_busy = False
        try:
            answer = await runtime.bounded(
                runtime.settings.limits.admit_seconds, runtime.host.offer(offered)
            )
        except (Exception, asyncio.CancelledError) as error:
            if not self.is_alive:
                raise
            warn("admit_failed", error, wake=offered[0].id)
            # Only wakeon's own errors are known to hold no secret.
            cause = f"the Host's admit ended in {type(error).__name__}"
            cause = str(error) if isinstance(error, WakeonError) else cause
            if all(map(runtime.host.deduplicates, offered)):
                await self._settle(line, offered, "claimed", cause)
            else:
                await self._settle(line, offered, "uncertain", f"{cause}; {_UNKNOWN_FATE}")
            return
        await runtime.point(DELIVERY, "after:admit")
        match answer:
            case Admitted():
                await self._settle(line, offered, "admitted", None)
            case Refused(reason):
                await self._settle(line, offered, "refused", reason)
            case Busy(reason):
                # After an offer of unknown fate the claim stands, so that no cancel can report
                # success for a Turn that did start.
                await self._settle(line, offered, "claimed" if in_doubt else "pending", reason)
                for entry in (line.entries[wake.subscription_id] for wake in offered):
                    entry.was_busy = True
                    if line.idled:
                        self._make_due(line, entry)

    async def _settle(
        self, line: _Line, offered: list[Wake], delivery: Delivery, held: str | None
    ) -> None:
        runtime = self.runtime
        held = held and one_line(held)
        # The Host's answer is known only here, so it is kept until the store takes it.
        await runtime.persistently(
            lambda: self.commit(wakes.settle, offered, delivery, held, runtime.clock.now())
        )
        for wake in offered:
            entry = line.entries[wake.subscription_id]
            is_news = delivery not in ("pending", "claimed") or held != entry.held
            if delivery in ("admitted", "refused"):
                self._forget(line, entry)
            elif delivery != "uncertain":
                pause = backoff.delay(entry.attempts, FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
                self._retry_in(pause, line, entry)
            entry.delivery, entry.held, entry.attempts = delivery, held, entry.attempts + 1
            if is_news:
                runtime.host.changed(wake.subscription_id, wake.session_id, "delivery")

    def _retry_in(self, seconds: float, line: _Line, entry: _Entry) -> None:
        if entry.subscription_id in line.entries:
            clock = self.runtime.clock
            clock.cancel(entry.timer)
            retry = Retry(entry.subscription_id, line.session_id)
            entry.timer = clock.call_later(seconds, self.tell, retry)

    def _forget(self, line: _Line, entry: _Entry) -> None:
        self.runtime.clock.cancel(entry.timer)
        # One that became due again meanwhile stays, and the store decides on its next round.
        if entry.subscription_id not in line.due:
            del line.entries[entry.subscription_id]
