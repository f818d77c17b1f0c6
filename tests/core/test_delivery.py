import asyncio
import threading

import pytest

from tests.core.common import S1, S2, on, outcomes, sql, start
from wakeon import Admitted, Busy, Caller, RequestRefused
from wakeon.adapters.contract import CouldNotLook, Pending
from wakeon.testing import Faults, RecordingHost, advance, wait_until_idle


async def fire(waits, caller=S1, name="go"):
    subscription_id = await start(waits, on(name), caller)
    await waits.signal(name)
    await wait_until_idle(waits)
    return subscription_id


async def test_a_wake_carries_its_result_and_provenance(waits, host, provider):
    caller = Caller(session_id="s1", turn_id="t1", goal_id="g1", labels={"thread": "7"})
    subscription_id = await start(waits, provider.request(reason="then deploy"), caller)
    provider.finish(verdict="failure")
    (wake,) = await host.wait_for_turns()
    assert (wake.subscription_id, wake.session_id) == (subscription_id, "s1")
    assert (wake.outcome, wake.verdict, wake.mode) == ("satisfied", "failure", "analyze")
    assert (wake.reason, wake.resource_version) == ("then deploy", "done")
    assert wake.provenance.caller == caller
    assert {"subscriptionId", "turnId", "resourceVersion"} <= set(wake.model_dump())


async def test_busy_is_no_failure_and_an_idle_signal_brings_the_wake_back(waits, host):
    host.busy.add("s1")
    subscription_id = await fire(waits)
    await advance(waits, 5_000)
    view = await waits.show(subscription_id)
    assert (view.delivery, view.held) == ("pending", "the Session is busy")
    assert (await waits.status()).undelivered[0].held == view.held
    host.busy.clear()
    await waits.session_idle("s1")
    await wait_until_idle(waits)
    assert len(host.turns) == 1
    assert len({(wake.id, wake.turn_id) for wake in host.offers}) == 1


async def test_an_idle_signal_during_a_busy_answer_is_not_lost(waits, host):
    host.busy.add("s1")
    fault = Faults(waits).hang("delivery", "after:admit")
    await fire(waits)
    host.busy.clear()
    await waits.session_idle("s1")
    await wait_until_idle(waits)
    fault.release()
    await wait_until_idle(waits)
    assert len(host.turns) == 1


async def test_a_refusal_is_recorded_and_never_retried(system, host):
    host.gone.add("s1")
    async with system() as waits:
        subscription_id = await fire(waits)
    async with system() as waits:
        await advance(waits, 1_000)
        assert ((await waits.show(subscription_id)).delivery, len(host.offers)) == ("refused", 1)


@pytest.mark.parametrize("point", ["before:admit", "after:admit"])
async def test_after_a_crash_the_same_bytes_are_offered_again(system, host, provider, point):
    async with system() as waits:
        Faults(waits).hang("delivery", point)
        subscription_id = await start(waits, provider.request())
        provider.finish()
        await wait_until_idle(waits)
        claimed = (await waits.show(subscription_id)).wake
        await waits.close(drain_seconds=0)
    provider.set("job", Pending("running again"))
    async with system() as waits:
        await wait_until_idle(waits)
    assert {wake.model_dump_json() for wake in host.offers} == {claimed.model_dump_json()}
    assert len(host.turns) == 1


async def test_a_host_that_cannot_deduplicate_gets_no_repeat_until_a_person_asks(system):
    host = RecordingHost(deduplicates=False)
    host.hanging.add("s1")
    async with system(host=host) as waits:
        subscription_id = await fire(waits)
        await waits.close(drain_seconds=0)
    host.hanging.clear()
    async with system(host=host) as waits:
        await advance(waits, 1_000)
        assert ((await waits.show(subscription_id)).delivery, len(host.offers)) == ("uncertain", 1)
        assert not (await waits.cancel(subscription_id)).cancelled
        await waits.redeliver(subscription_id)
        await wait_until_idle(waits)
        assert len(host.turns) == 1
        with pytest.raises(RequestRefused, match="this one is admitted"):
            await waits.redeliver(subscription_id)


async def test_cancel_wins_until_the_claim_commits(waits, host):
    fault = Faults(waits).hang("delivery", "before:claim")
    subscription_id = await fire(waits)
    assert (await waits.cancel(subscription_id)).cancelled
    fault.release()
    await advance(waits, 600)
    assert host.offers == []
    assert "cancelled" in [change.kind for change in host.changes]
    assert (await waits.cancel(subscription_id)).cancelled
    assert (await waits.status()).undelivered_count == 0


async def test_cancel_is_too_late_after_the_claim(waits, host):
    fault = Faults(waits).hang("delivery", "after:claim")
    subscription_id = await fire(waits)
    assert not (await waits.cancel(subscription_id)).cancelled
    fault.release()
    assert len(await host.wait_for_turns()) == 1


async def test_cancel_beats_a_result_that_is_about_to_commit(waits, host):
    faults = Faults(waits)
    fault = faults.hang("subscription:*", "before:save")
    subscription_id = await start(waits, on())
    await waits.signal("go")
    await fault.reached.wait()
    # With the supervisor held up, only the revision check stands in the stale actor's way.
    supervisor = faults.hang("supervisor", "receive")
    assert (await waits.cancel(subscription_id)).cancelled
    fault.release()
    await wait_until_idle(waits)
    supervisor.release()
    await advance(waits, 600)
    assert ((await waits.show(subscription_id)).status, host.offers) == ("cancelled", [])


async def test_a_busy_answer_after_an_offer_of_unknown_fate_keeps_the_claim(waits, host, provider):
    host.hanging.add("s1")
    subscription_id = await start(waits, provider.request())
    provider.finish()
    await wait_until_idle(waits)
    host.hanging.clear()
    host.busy.add("s1")
    await advance(waits, 70)
    assert not (await waits.cancel(subscription_id)).cancelled
    provider.set("job", Pending("running again"))
    host.busy.clear()
    await advance(waits, 70)
    assert [wake.stale for wake in host.turns] == [True]


async def test_a_result_that_was_read_does_not_wake(waits, host):
    host.busy.add("s1")
    subscription_id = await fire(waits)
    assert (await waits.collect(subscription_id, S1)).outcome == "satisfied"
    assert await waits.collect(subscription_id, S1) is None
    host.busy.clear()
    await advance(waits, 600)
    assert host.turns == []


@pytest.mark.parametrize(
    ("world", "note"),
    [("same", None), ("changed", "changed since this result: again"), ("down", "HTTP 502")],
)
async def test_a_held_wake_says_when_the_world_has_moved_on(waits, host, provider, world, note):
    host.busy.add("s1")
    provider.finish()
    await start(waits, provider.request())
    await advance(waits, 10)
    if world == "changed":
        provider.set("job", Pending("again"))
    if world == "down":
        provider.errors["job"] = CouldNotLook("HTTP 502")
    await advance(waits, 100)
    host.busy.clear()
    await waits.session_idle("s1")
    (wake,) = await host.wait_for_turns()
    assert wake.stale == (note is not None)
    assert [note in each for each in wake.notes] == [True] * wake.stale


async def test_one_offer_per_session_and_a_hung_one_blocks_no_other(waits, host):
    host.hanging.add("s1")
    await fire(waits, S1, "a")
    await fire(waits, S1, "b")
    await fire(waits, S2, "c")
    assert [wake.session_id for wake in host.offers] == ["s1", "s2"]
    host.hanging.clear()
    await advance(waits, 62)
    assert len(host.turns) == 3


@pytest.mark.parametrize("mistake", [RuntimeError(), asyncio.CancelledError(), None])
async def test_a_host_that_raises_or_answers_nonsense_is_asked_again(system, mistake):
    class Clumsy(RecordingHost):
        async def admit(self, wake):
            answer = await super().admit(wake)
            if len(self.offers) == 1 and mistake:
                raise mistake
            return answer if len(self.offers) > 1 else None

    host = Clumsy()
    async with system(host=host) as waits:
        subscription_id = await fire(waits)
        await advance(waits, 1)
        assert (await waits.show(subscription_id)).delivery == "admitted"
    assert (len(host.offers), len(host.turns)) == (2, 1)


async def test_the_host_may_call_back_in_from_admit(system):
    class Chatty(RecordingHost):
        async def admit(self, wake):
            await start(waits, on("next"))
            await waits.status()
            return await super().admit(wake)

    async with system(host=(host := Chatty())) as waits:
        await fire(waits)
        assert (len(host.turns), len(await waits.waiting("s1"))) == (1, 1)


async def test_a_blocking_admit_that_overruns_is_not_called_twice_at_once(system, clock):
    entered, release, calls = threading.Event(), threading.Event(), []

    class Slow:
        def admit(self, wake):
            calls.append(wake.id)
            entered.set()
            release.wait()
            return Admitted()

    async with system(host=Slow()) as waits:
        subscription_id = await start(waits, on())
        await waits.signal("go")
        await asyncio.to_thread(entered.wait)
        while clock.tick(clock.now() + 60) and clock.monotonic() < 1_060:
            pass
        await advance(waits, 10)
        view = await waits.show(subscription_id)
        assert (len(calls), view.delivery) == (1, "claimed")
        assert "has not returned" in view.held
        release.set()


async def test_wakes_that_are_due_together_can_share_a_turn(system):
    class Batching(RecordingHost):
        is_busy, batches = True, ()

        async def admit_together(self, wakes):
            if self.is_busy:
                return Busy()
            self.batches += (wakes,)
            return Admitted()

        def takes_together(self, wake):
            return wake.provenance.resource != "d"

    async with system(host=(host := Batching())) as waits:
        for name in "abdc":
            await fire(waits, S1, name)
        host.is_busy = False
        await waits.session_idle()
        await wait_until_idle(waits)
    assert [len(batch) for batch in host.batches] == [3, 1]
    assert len({wake.turn_id for batch in host.batches for wake in batch}) == 2


async def test_a_session_is_waiting_until_its_wake_is_admitted(waits, host):
    host.busy.add("s1")
    subscription_id = await start(waits, on(), Caller(session_id="s1", goal_id="g1"))
    assert [each.subscription_id for each in await waits.waiting("s1", "g1")] == [subscription_id]
    assert await waits.waiting("s1", "g2") == await waits.waiting("s2") == []
    await waits.signal("go")
    assert (await waits.result(subscription_id)).status == "satisfied"
    assert len(await waits.waiting("s1")) == 1
    host.busy.clear()
    await advance(waits, 1)
    assert await waits.waiting("s1") == []
    assert [change.kind for change in host.changes][:2] == ["registered", "ended"]


async def test_deleting_a_session_removes_all_of_it_and_nothing_else(waits, host):
    await fire(waits, S1, "delivered")
    host.busy.add("s1")
    await fire(waits, S1, "held")
    await start(waits, on())
    kept = await start(waits, on(), S2)
    await waits.delete_session("s1")
    host.busy.clear()
    await waits.signal("go")
    await advance(waits, 600)
    assert [wake.session_id for wake in host.turns] == ["s1", "s2"]
    assert (await waits.status()).subscription_count == 0
    await waits.close()
    for table in ("targets", "cursors", "wakes"):
        assert sql(waits.path, f"SELECT subscription_id FROM {table}") == [(kept,)]
    assert sql(waits.path, "SELECT id FROM sessions") == [("s2",)]


async def test_closing_lets_an_offer_finish_and_cancels_no_wait(system, host):
    async with system() as waits:
        fault = Faults(waits).hang("delivery", "before:admit")
        delivered, still_open = await fire(waits), await start(waits, on("later"))
        asyncio.get_running_loop().call_soon(fault.release)
    async with system() as waits:
        assert (await waits.show(delivered)).delivery == "admitted"
        assert (await waits.show(still_open)).status == "active"
    assert (outcomes(host), len(host.offers)) == (["satisfied"], 1)
