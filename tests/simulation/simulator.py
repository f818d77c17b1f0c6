"""One seeded life of the real supervisor, actors and store, with every kind of fault.

Replay a seed with `python -m tests.simulation.run --seed N`.
"""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from tests.simulation.inline import deterministic, turns
from tests.simulation.world import BatchingHost, MeteredProvider, SuspiciousHost
from wakeon import Caller, Unavailable, WaitSystem
from wakeon.adapters.contract import AccessDenied, Pending
from wakeon.testing import FakeClock, Faults, InjectedCrash, advance

STEPS = 50
SESSIONS = ("a", "b", "forgetful")
RESOURCES = ("r0", "r1", "r2", "r3")
SIGNALS = ("g0", "g1")
TIMEOUTS = (3, 30, 150, 700)
MOODS = (None, None, "busy", "busy", "hanging", "raising", "mute", "fumbling", "gone")
POINTS = {
    "subscription:*": ("receive", "before:save", "after:save"),
    "delivery": ("receive", "*:claim", "after:claim", "*:admit", "after:admit", "after:settle"),
    "store": ("receive", "before:commit", "after:commit"),
    "poller:*": ("receive", "before:read", "after:read"),
    "quota:*": ("receive", "before:save_quota", "after:save_quota"),
    "supervisor": ("receive", "before:save", "after:save"),
    "api": ("before:*", "after:*"),
}


@dataclass
class Asked:
    """A registration, from the moment at which it was attempted."""

    session_id: str
    request: dict
    names: list
    began: int
    returned: int | None = None
    subscription_id: str | None = None


@dataclass
class Happening:
    """A resource finished or a signal was sent, at some instant between two steps."""

    began: float
    returned: float = inf
    # The latest time that the clock had shown when it was certain.
    time: float = inf


class Simulation:
    def __init__(self, seed, folder):
        self.rng = random.Random(seed)
        self.path = folder / f"{seed}.db"
        self.clock = FakeClock()
        self.latest_time = self.clock.now()
        self.trace = []
        self.violations = []
        self.provider = MeteredProvider(self.violations)
        self.asked = {}
        self.calls = []
        self.taken_back = set()
        self.happenings = {name: [] for name in RESOURCES + SIGNALS}
        self.troubled = set()
        self.levels = {}

    async def run(self):
        with deterministic(self.rng) as self.store:
            kind = self.rng.choice((SuspiciousHost, BatchingHost))
            self.host = kind(self.rng, self.store, self.violations, self.highest_time)
            await self.open()
            try:
                # Each seed leaves some actions out, so that the rest meet each other more often.
                actions = [each for each in ACTIONS if self.rng.random() < 0.85] + ACTIONS[:3]
                for _ in range(STEPS):
                    await self.step(self.rng.choice(actions))
                await self.settle_down()
                self.check_the_end()
            finally:
                await self.close()
        return self.trace

    async def step(self, action):
        self.trace.append((action.__name__, self.clock.now(), sorted(self.host.turns)))
        await action(self)
        await turns(self.rng.choice((0, 1, 2, 5, 20)))
        self.highest_time()
        if self.host.has_given_up:
            await self.restart()
        self.check_backoff()
        assert not self.violations, self.violations

    async def open(self):
        self.host.has_given_up = False
        self.waits = WaitSystem(
            self.path, host=self.host, clock=self.clock, adapters=[self.provider.adapter]
        )
        await self.waits.open()
        self.faults, self.armed = Faults(self.waits), []

    async def close(self):
        """As abrupt as a kill: nothing drains, and calls under way never return."""
        for call in self.calls:
            call.cancel()
        await self.waits.close(drain_seconds=0)
        await self.reap()

    async def reap(self):
        calls, self.calls = self.calls, []
        for call in calls:
            with suppress(asyncio.CancelledError):
                await call

    def call(self, work):
        async def guarded():
            with suppress(Unavailable, InjectedCrash):
                await work()

        self.calls.append(asyncio.create_task(guarded()))

    def highest_time(self):
        """The latest time that the clock has shown, though it may have been set back since."""
        self.latest_time = max(self.latest_time, self.clock.now())
        return self.latest_time

    def some_wait(self):
        known = [each.subscription_id for each in self.asked.values() if each.subscription_id]
        return self.rng.choice(known) if known else None

    def request(self, name):
        if name in RESOURCES:
            return self.provider.request(name)
        return {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}

    # What callers do

    async def register(self):
        rng, key = self.rng, f"key{len(self.asked)}"
        names = rng.sample(RESOURCES + SIGNALS, rng.choice((1, 1, 1, 2)))
        request = self.request(names[0])
        if len(names) > 1:
            rule = {"type": rng.choice(("first", "all_satisfied", "all_settled"))}
            members = {"of": [self.request(name) for name in names]}
            request = {"source": "group", "resource": members, "condition": rule}
        request |= {"timeoutSeconds": rng.choice(TIMEOUTS), "reason": key}
        self.asked[key] = Asked(rng.choice(SESSIONS), request, names, len(self.trace))
        self.send_registration(key)

    async def register_again(self):
        if self.asked:
            self.send_registration(self.rng.choice(list(self.asked)))

    def send_registration(self, key):
        asked = self.asked[key]

        async def work():
            caller = Caller(session_id=asked.session_id)
            registered = await self.waits.register(asked.request, caller, key=key)
            assert asked.subscription_id in (None, registered.subscription_id)
            asked.subscription_id = registered.subscription_id
            asked.returned = asked.returned or len(self.trace)

        self.call(work)

    async def cancel(self):
        async def work():
            if (await self.waits.cancel(chosen)).cancelled:
                self.taken_back.add(chosen)

        if chosen := self.some_wait():
            self.call(work)

    async def collect(self):
        async def work():
            if await self.waits.collect(chosen):
                self.taken_back.add(chosen)

        if (chosen := self.some_wait()) and not self.is_forgetful(chosen):
            self.call(work)

    def is_forgetful(self, subscription_id):
        (asked,) = (a for a in self.asked.values() if a.subscription_id == subscription_id)
        return asked.session_id == "forgetful"

    async def pause_or_resume(self):
        steer = self.rng.choice((self.waits.pause, self.waits.resume))
        if chosen := self.some_wait():
            self.call(lambda: steer(chosen))

    async def signal(self):
        name, step = self.rng.choice(SIGNALS), len(self.trace)
        self.happenings[name].append(sent := Happening(step))

        async def work():
            await self.waits.signal(name, key=str(step))
            if sent.returned == inf:
                sent.returned, sent.time = len(self.trace), self.highest_time()

        for _ in range(self.rng.choice((1, 1, 2))):
            self.call(work)

    # What the world does

    async def pass_time(self):
        await advance(self.waits, self.rng.choice((0, 0.2, 2, 7, 20, 90)))

    async def finish(self):
        name = self.rng.choice(RESOURCES)
        if not self.happenings[name]:
            # It lasts, so it comes after every registration.
            self.happenings[name].append(Happening(inf, inf, self.latest_time))
            self.provider.finish(name, hint=self.rng.random() < 0.6)

    async def progress(self):
        if not self.happenings[name := self.rng.choice(RESOURCES)]:
            self.provider.set(name, Pending(f"step {len(self.trace)}"), hint=False)

    async def stray_hint(self):
        self.provider.hint(self.rng.choice(RESOURCES))

    async def provider_fault(self):
        name, provider = self.rng.choice(RESOURCES), self.provider
        match self.rng.choice(("down", "down", "hang", "throttle", "denied", "poison", "heal")):
            case "down":
                provider.go_down(name)
            case "hang":
                provider.hanging.add(name)
            case "throttle":
                provider.throttle_next = True
            case "heal":
                provider.heal()
            case kind:
                provider.errors[name] = AccessDenied("no") if kind == "denied" else KeyError()
                self.troubled.add(name)

    async def host_mood(self):
        session_id = self.rng.choice(SESSIONS)
        self.host.moods[session_id] = self.rng.choice(MOODS)
        if self.rng.random() < 0.5:
            self.call(lambda: self.waits.session_idle(session_id))

    async def actor_fault(self):
        address = self.rng.choice(list(POINTS))
        point = self.rng.choice(POINTS[address])
        kinds = [self.faults.crash, self.faults.crash, self.faults.fail]
        # Work beside a mailbox is bounded only where it calls out, so hang handlers alone.
        if point == "receive" or address in ("subscription:*", "store", "quota:*"):
            kinds.append(self.faults.hang)
        inject = self.rng.choice(kinds)
        self.armed.append(inject(address, point, times=self.rng.choice((1, 1, 3))))
        if address == "subscription:*":
            self.troubled.update(RESOURCES + SIGNALS)

    async def restart(self):
        await self.close()
        self.clock.jump(self.rng.choice((0, 0, 1, 500)))
        await self.open()

    async def clock_jump(self):
        self.clock.jump(self.rng.choice((-3_000, -20, 20, 900)))

    # What must hold

    def check_backoff(self):
        """A level drops only when the resource shows something new."""
        rows = self.store.db.execute(
            "SELECT subscription_id, position, progress, level FROM cursors WHERE result IS NULL"
        )
        for subscription_id, position, progress, level in rows:
            seen = (subscription_id, position, progress)
            assert level >= self.levels.get(seen, 0), f"the backoff of {seen} was reset"
            self.levels[seen] = level

    async def settle_down(self):
        """Stop the faults, with no restart to help, and let every deadline pass."""
        for fault in self.armed:
            fault.release()
        self.provider.heal()
        self.host.moods.clear()
        await advance(self.waits, 1)
        if self.host.has_given_up:
            await self.restart()
        limit = self.highest_time() + max(TIMEOUTS) + 800
        while self.clock.now() < limit and self.has_work():
            await advance(self.waits, 100)
        assert all(call.done() for call in self.calls), "a call never returned"
        await self.reap()
        assert not self.violations, self.violations

    def has_work(self):
        unfinished = self.store.db.execute(
            """SELECT 1 FROM subscriptions LEFT JOIN wakes ON subscription_id = id
            WHERE ended_at IS NULL OR delivery IN ('pending', 'claimed')"""
        )
        calling = not all(call.done() for call in self.calls)
        return unfinished.fetchall() or calling or self.waits._opened().runtime.subscriptions

    def check_the_end(self):
        rows = self.store.db.execute(
            """SELECT id, reason, status, delivery FROM subscriptions
            LEFT JOIN wakes ON subscription_id = id"""
        ).fetchall()
        keys = [key for _, key, _, _ in rows]
        assert len(keys) == len(set(keys)), "one key made two subscriptions"
        assert {key for key, a in self.asked.items() if a.returned} <= set(keys), "a wait was lost"
        for subscription_id, key, status, delivery in rows:
            asked, turns_started = self.asked[key], self.host.turns[subscription_id]
            about = (key, subscription_id, status, delivery, turns_started)
            assert turns_started <= 1, about
            if status == "cancelled" or delivery == "read" or subscription_id in self.taken_back:
                assert turns_started == 0, about
            elif delivery == "refused":
                assert subscription_id in self.host.refused, about
            elif delivery == "uncertain":
                assert asked.session_id == "forgetful", about
            else:
                assert (delivery, turns_started) == ("admitted", 1), about
            if turns_started:
                self.check_cause(asked, self.host.wakes[subscription_id])
        runtime = self.waits._opened().runtime
        assert not runtime.subscriptions, "an actor outlived its wait"

    def check_cause(self, asked, wake):
        assert wake.session_id == asked.session_id
        deadline = wake.provenance.registered_at.timestamp() + asked.request["timeoutSeconds"]
        parts = wake.evidence.get("members") or [{"outcome": wake.outcome, **wake.model_dump()}]
        if wake.evidence.get("quarantined"):
            assert self.troubled & set(asked.names), wake
            return
        for name, part in zip(asked.names, parts, strict=True):
            if part["outcome"] == "satisfied":
                assert any(each.returned >= asked.began for each in self.happenings[name]), wake
            elif part["outcome"] == "failed":
                assert name in self.troubled, wake
            elif part["outcome"] == "expired":
                assert self.host.latest_times[wake.subscription_id] >= deadline - 1e-3, wake
                if part["evidence"]["verified"] and asked.returned:
                    for each in self.happenings[name]:
                        assert each.began <= asked.returned or each.time >= deadline - 1e-3, wake


S = Simulation
ACTIONS = [
    *(S.register, S.pass_time, S.finish),
    *(S.register, S.register, S.register_again, S.cancel, S.collect, S.pause_or_resume, S.signal),
    *(S.pass_time, S.pass_time, S.progress, S.stray_hint, S.provider_fault),
    *(S.host_mood, S.host_mood, S.actor_fault, S.actor_fault, S.restart, S.clock_jump),
]
