"""Strike at every point that each main flow passes, in every way, and expect one wake.

The points are not listed here: a clean run of the flow records them.
"""

import asyncio
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from tests.simulation.inline import deterministic
from wakeon import Caller, Unavailable, WaitSystem
from wakeon.adapters.contract import Allowance
from wakeon.testing import FakeClock, FakeProvider, Faults, InjectedCrash, RecordingHost, advance

# Longer than it takes to find a hung actor.
RECOVERY_SECONDS = 100
EVERY_OCCURRENCE = os.environ.get("WAKEON_FULL_SWEEP") == "1"
SIGNAL = {"source": "signal", "resource": {"name": "go"}, "condition": {"type": "received"}}


class Run:
    """A flow's subject, and a sibling that has backed off and must notice nothing."""

    def __init__(self, path, *, deduplicates=True):
        self.path = path
        self.clock = FakeClock()
        self.host = RecordingHost(deduplicates=deduplicates)
        self.provider = FakeProvider(allowance=Allowance(10_000, 3_600))
        self.kill = None

    async def open(self):
        self.waits = WaitSystem(
            self.path, host=self.host, clock=self.clock, adapters=[self.provider.adapter]
        )
        await self.waits.open()

    async def call(self, method, *args, **kwargs):
        """Repeat a call until it is answered, as a Host would."""
        while True:
            call = asyncio.create_task(getattr(self.waits, method)(*args, **kwargs))
            while not call.done():
                if await self.pass_time(0) or (not call.done() and await self.pass_time(20)):
                    call.cancel()
                    await asyncio.wait([call])
            with suppress(Unavailable, InjectedCrash, asyncio.CancelledError):
                return call.result()
            await self.pass_time(1)

    async def pass_time(self, seconds):
        """True if the Host was killed on the way."""
        await advance(self.waits, 0)
        was_killed = await self.restart_if_killed()
        await advance(self.waits, seconds)
        return await self.restart_if_killed() or was_killed

    async def restart_if_killed(self):
        if self.kill is None or not self.kill.reached.is_set():
            return False
        self.kill = None
        await self.waits.close(drain_seconds=0)
        await self.open()
        return True

    async def register(self, request):
        registered = await self.call("register", request, Caller(session_id="s1"), key="call-1")
        self.subject = registered.subscription_id


async def polled(run):
    await run.register(run.provider.request())
    await run.pass_time(6)
    run.provider.finish(hint=False)
    await run.pass_time(12)
    return "satisfied"


async def signalled(run):
    await run.register(SIGNAL)
    await run.call("signal", "go", key="once")
    return "satisfied"


async def expired(run):
    await run.register(run.provider.request(timeoutSeconds=3))
    await run.pass_time(4)
    return "expired"


async def held_back(run):
    run.host.busy.add("s1")
    run.provider.finish()
    await run.register(run.provider.request())
    run.host.busy.clear()
    await run.call("session_idle", "s1")
    return "satisfied"


async def cancelled(run):
    await run.register(run.provider.request())
    await run.call("pause", run.subject)
    await run.call("resume", run.subject)
    assert (await run.call("cancel", run.subject)).cancelled
    run.provider.finish()


async def grouped(run):
    members = {"of": [SIGNAL, run.provider.request()]}
    await run.register(
        {"source": "group", "resource": members, "condition": {"type": "all_settled"}}
    )
    run.provider.finish()
    await run.call("signal", "go", key="once")
    return "satisfied"


async def play(flow, path, strike=None, *, deduplicates=True):
    with deterministic(random.Random(0)):
        run = Run(path, deduplicates=deduplicates)
        await run.open()
        try:
            sibling = await run.call(
                "register", run.provider.request("other"), Caller(session_id="s2")
            )
            await run.pass_time(16)
            faults, fault = Faults(run.waits), None
            if strike is not None:
                kind, address, point, skip = strike
                fault = getattr(faults, "hang" if kind == "kill" else kind)(
                    address, point, skip=skip
                )
                run.kill = fault if kind == "kill" else None
            outcome = await flow(run)
            await run.pass_time(0)
            passed = list(faults.seen)
            await run.pass_time(RECOVERY_SECONDS)

            assert fault is None or fault.hits == 1
            outcomes = [wake.outcome for wake in run.host.turns]
            if deduplicates or (await run.call("show", run.subject)).delivery != "uncertain":
                assert outcomes == ([outcome] if outcome else [])
            assert len(outcomes) <= 1
            bystander = await run.call("show", sibling.subscription_id)
            assert (bystander.status, bystander.backoff_level >= 2) == ("active", True)
            return passed
        finally:
            await run.waits.close()


def strikes(passed, kinds):
    occurrences = Counter()
    for address, point in passed:
        skip = occurrences[address, point]
        occurrences[address, point] += 1
        # Mailboxes and the store pass the same few points for everything, over and over.
        if skip < (1 if point == "receive" or address == "store" else 3) or EVERY_OCCURRENCE:
            yield from ((kind, address, point, skip) for kind in kinds(address, point))


def every_kind(address, point):
    is_commit = point != "receive" and not point.endswith((":read", ":admit"))
    in_handler = point == "receive" or address.startswith(("subscription", "store", "quota"))
    return ["crash", "kill", *["fail"] * is_commit, *["hang"] * in_handler]


@pytest.mark.parametrize("flow", [polled, signalled, expired, held_back, cancelled, grouped])
async def test_one_wake_whatever_strikes_wherever(flow, tmp_path):
    passed = await play(flow, tmp_path / "clean.db")
    kinds_of_actor = {address.partition(":")[0] for address, _ in passed}
    assert kinds_of_actor >= {"api", "supervisor", "store", "poller", "subscription"}
    for number, strike in enumerate(strikes(passed, every_kind)):
        try:
            await play(flow, tmp_path / f"{number}.db", strike)
        except AssertionError as error:
            raise AssertionError(f"after {strike}") from error
    print(f"{flow.__name__}: {len(passed)} points, {number + 1} replays")


async def test_a_host_that_cannot_deduplicate_never_gets_a_second_turn(tmp_path):
    passed = await play(signalled, tmp_path / "clean.db", deduplicates=False)
    deliveries = [each for each in passed if each[0] == "delivery"]
    assert ("delivery", "after:admit") in deliveries
    for number, strike in enumerate(strikes(deliveries, every_kind)):
        await play(signalled, tmp_path / f"{number}.db", strike, deduplicates=False)
