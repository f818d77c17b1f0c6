import itertools

import pytest

from tests.core.common import S2, on, outcomes, start
from wakeon import Caller
from wakeon.adapters.contract import AccessDenied, Allowance, CouldNotLook, Pending, Throttled
from wakeon.testing import Faults, advance, wait_until_idle


def gaps(provider):
    return [round(b - a) for (_, a), (_, b) in itertools.pairwise(provider.reads)]


async def test_polling_backs_off_and_a_change_resets_it(waits, provider):
    subscription_id = await start(waits, provider.request())
    await advance(waits, 915)
    assert gaps(provider) == [5, 10, 20, 40, 80, 160, 300, 300]
    provider.set("job", Pending("half done"))
    await wait_until_idle(waits)
    view = await waits.show(subscription_id)
    assert (view.backoff_level, view.last_seen) == (0, "half done")


async def test_an_adapter_can_hold_polling_short(waits, provider):
    provider.set("job", Pending("running", look_within=7))
    await start(waits, provider.request())
    await advance(waits, 30)
    assert gaps(provider) == [5, 7, 7, 7]


async def test_backoff_and_due_time_survive_a_restart(system, provider):
    async with system() as waits:
        subscription_id = await start(waits, provider.request())
        await advance(waits, 100)
        before = await waits.show(subscription_id)
    provider.reads.clear()
    async with system() as waits:
        await wait_until_idle(waits)
        assert (await waits.show(subscription_id), len(provider.reads)) == (before, 1)
        assert before.backoff_level == 4


async def test_the_cursor_commits_with_its_evaluation_and_survives_a_restart(system, provider):
    cursors = []

    class Counting(provider.adapter):
        def evaluate(self, watch, snapshot):
            cursors.append(watch.cursor)
            return Pending("counting", cursor=(watch.cursor or 0) + 1)

    for _ in range(2):
        async with system(adapters=[Counting]) as waits:
            await start(waits, provider.request(), key="k")
            await advance(waits, 5)
    assert cursors == [None, *range(1, len(cursors))]
    assert len(cursors) >= 3


async def test_waits_on_one_resource_share_its_reads(waits, host, provider):
    for number in range(200):
        await start(waits, provider.request(), Caller(session_id=f"s{number}"))
    await wait_until_idle(waits)
    provider.reads.clear()
    await advance(waits, 40)
    assert len(provider.reads) == 3
    provider.finish()
    assert len(await host.wait_for_turns(200)) == 200


async def test_a_storm_of_hints_is_few_reads_and_no_commit(waits, provider):
    await start(waits, provider.request())
    await wait_until_idle(waits)
    faults = Faults(waits)
    for _ in range(20):
        for _ in range(500):
            provider.hint()
        await wait_until_idle(waits)
    assert len(provider.reads) == 21
    assert not [each for each in faults.seen if each[0] == "store"]


async def test_a_stuck_actor_does_not_pile_up_snapshots(waits, provider):
    await start(waits, provider.request())
    Faults(waits).hang("subscription:*", "receive")
    for _ in range(10):
        provider.hint()
        await wait_until_idle(waits)
    assert (await waits.status()).subscriptions[0].mailbox == 1


async def test_a_hint_during_a_read_causes_one_more_and_never_two_at_once(waits, host, provider):
    fault = Faults(waits).hang("poller:fake", "after:read")
    await start(waits, provider.request())
    await fault.reached.wait()
    provider.finish()
    await wait_until_idle(waits)
    assert len(provider.reads) == 1
    fault.release()
    await wait_until_idle(waits)
    assert (len(provider.reads), outcomes(host)) == (2, ["satisfied"])


async def test_nearly_due_polls_fill_a_batch(system, provider):
    sizes = []

    class Batching(provider.adapter):
        batch_size = 25

        async def read_many(self, batch):
            sizes.append(len(batch))
            return await super().read_many(batch)

    async with system(adapters=[Batching]) as waits:
        for number in range(20):
            await start(waits, provider.request(f"job{number}"))
            await advance(waits, 0.1)
        sizes.clear()
        await advance(waits, 20)
    assert sizes == [20, 20]


@pytest.mark.parametrize("error", [CouldNotLook("HTTP 502"), OSError(5, "I/O"), TimeoutError()])
async def test_an_outage_is_no_result_and_no_crash(waits, host, provider, error):
    subscription_id = await start(waits, provider.request())
    await advance(waits, 20)
    provider.errors["job"] = error
    await advance(waits, 3_000)
    view = await waits.show(subscription_id)
    assert (view.status, view.backoff_level, bool(view.error)) == ("active", 2, True)
    assert (await waits.status()).subscriptions[0].restarts == 0
    provider.errors.clear()
    provider.finish(hint=False)
    await advance(waits, 300)
    assert outcomes(host) == ["satisfied"]


async def test_a_read_that_hangs_is_cut_off(waits, host, provider):
    provider.hanging.add("job")
    await start(waits, provider.request())
    await wait_until_idle(waits)
    provider.hanging.clear()
    provider.finish(hint=False)
    await advance(waits, 130)
    assert outcomes(host) == ["satisfied"]


async def test_lost_access_wakes_as_failed_after_a_grace_period(waits, host, provider):
    await start(waits, provider.request())
    provider.errors["job"] = AccessDenied("HTTP 404")
    await advance(waits, 590)
    assert host.turns == []
    await advance(waits, 400)
    assert outcomes(host) == ["failed"]


async def test_the_observation_budget_ends_a_wait(system, host, provider):
    async with system(settings={"limits": {"max_polls": 3}}) as waits:
        await start(waits, provider.request())
        await advance(waits, 60)
    assert (outcomes(host), len(provider.reads)) == (["failed"], 4)


async def test_a_paused_wait_is_not_observed_until_its_last_look(waits, host, provider):
    await waits.pause(await start(waits, provider.request(timeoutSeconds=100)))
    await wait_until_idle(waits)
    provider.reads.clear()
    provider.finish()
    await advance(waits, 99)
    assert provider.reads == []
    await advance(waits, 1)
    assert outcomes(host) == ["satisfied"]


async def test_the_deadline_does_not_wait_for_the_next_poll(waits, host, provider, clock):
    began = clock.now()
    await start(waits, provider.request(timeoutSeconds=400))
    await advance(waits, 400)
    (wake,) = host.turns
    assert wake.evidence == {"verified": True, "lastSeen": "not ready"}
    assert provider.reads[-1][1] == began + 400


async def test_a_result_that_came_while_the_host_was_down_beats_the_deadline(
    system, host, provider, clock
):
    async with system() as waits:
        await start(waits, provider.request(timeoutSeconds=60))
    provider.finish()
    clock.jump(86_400)
    async with system() as waits:
        await wait_until_idle(waits)
    assert [(wake.outcome, wake.late) for wake in host.turns] == [("satisfied", True)]


async def test_a_last_look_gets_a_grace_period(waits, host, provider):
    await start(waits, provider.request(timeoutSeconds=600))
    provider.errors["job"] = CouldNotLook("no network")
    await advance(waits, 610)
    provider.errors.clear()
    provider.finish(hint=False)
    await advance(waits, 20)
    assert outcomes(host) == ["satisfied"]


@pytest.mark.parametrize("trouble", ["error", "throttle", "hang"])
async def test_a_last_look_that_fails_expires_as_unverified(waits, host, provider, clock, trouble):
    await start(waits, provider.request(timeoutSeconds=600))
    await advance(waits, 590)
    provider.errors["job"] = CouldNotLook("no network")
    if trouble == "throttle":
        provider.errors["job"] = Throttled("no network", retry_at=clock.now() + 3_600)
    if trouble == "hang":
        provider.hanging.add("job")
    await advance(waits, 41)
    (wake,) = host.turns
    assert (wake.outcome, wake.evidence["verified"]) == ("expired", False)
    assert "could not be checked" in wake.summary


async def test_a_laptop_s_sleep_passes_deadlines_and_replays_no_polls(waits, host, provider, clock):
    await start(waits, provider.request())
    await start(waits, on(timeoutSeconds=3_600), S2)
    await wait_until_idle(waits)
    clock.jump(40_000)
    await advance(waits, 0)
    assert (outcomes(host), len(provider.reads)) == (["expired"], 2)


async def test_polling_goes_on_when_the_clock_is_set_back(waits, host, provider, clock):
    await start(waits, provider.request())
    await advance(waits, 1)
    clock.jump(-40_000)
    provider.finish(hint=False)
    await advance(waits, 5)
    assert outcomes(host) == ["satisfied"]


async def test_a_due_time_from_before_the_clock_was_set_back_is_clamped(
    system, host, provider, clock
):
    async with system() as waits:
        await start(waits, provider.request())
        await wait_until_idle(waits)
    clock.jump(-40_000)
    async with system() as waits:
        await wait_until_idle(waits)
        provider.finish(hint=False)
        await advance(waits, 300)
    assert outcomes(host) == ["satisfied"]


async def test_a_quota_keeps_its_reserve_across_restarts(system, provider):
    provider.allowance = Allowance(100, 3_600)
    async with system() as waits:
        for number in range(60):
            await start(waits, provider.request(f"job{number}"))
    for _ in range(5):
        async with system() as waits:
            await advance(waits, 700)
            (quota,) = (await waits.status()).quotas
    assert 60 < len(provider.reads) <= 80
    assert quota.remaining >= 20
    # It is spread over the window, and not spent in the first minutes.
    assert provider.reads[-1][1] - provider.reads[0][1] > 1_500


async def test_a_provider_s_pause_survives_a_restart(system, provider):
    provider.allowance = Allowance(100, 3_600)
    async with system() as waits:
        await start(waits, provider.request())
        await wait_until_idle(waits)
        with pytest.raises(Throttled):
            await provider.context.quota("fake", provider.allowance).pause("HTTP 429", 900)
    async with system() as waits:
        await advance(waits, 899)
        assert len(provider.reads) == 1
        await advance(waits, 2)
        assert len(provider.reads) == 2


async def test_sessions_take_turns_at_a_scarce_quota(waits, provider):
    provider.allowance = Allowance(50, 600)
    for number in range(100):
        await start(waits, provider.request(f"job{number}"))
    await start(waits, provider.request("mine"), S2)
    await advance(waits, 320)
    names = [name for name, _ in provider.reads]
    assert "mine" in names
    assert len(names) < 50
