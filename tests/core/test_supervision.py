import asyncio
import logging
import subprocess
import sys
import threading

import pykka
import pytest

from tests.core.common import S1, S2, on, outcomes, sql, start
from wakeon import Caller, Unavailable
from wakeon.adapters.contract import Allowance
from wakeon.supervisor.supervisor import GetStatus
from wakeon.testing import Faults, advance, wait_until_idle


async def test_every_actor_is_a_pykka_actor_without_a_thread(waits, provider):
    provider.allowance = Allowance(1_000, 60)
    threads = threading.active_count()
    for number in range(50):
        await start(waits, provider.request(f"job{number}"))
    await wait_until_idle(waits)
    runtime = waits._opened().runtime
    actors = [*runtime.services.values(), *runtime.subscriptions.values()]
    assert all(isinstance(each.actor_ref, pykka.ActorRef) for each in actors)
    assert threading.active_count() <= threads
    assert pykka.ActorRegistry.get_all() == []

    status = await runtime.services["supervisor"].actor_ref.ask(GetStatus(), block=False)
    addresses = [each.address for each in status.services]
    assert addresses == ["delivery", "poller:fake", "quota:fake", "store"]
    assert (status.subscription_count, status.backoff_levels) == (50, {0: 50})
    assert (len(status.subscriptions), status.quotas[0].remaining) == (20, 950)


@pytest.mark.parametrize("kind", ["crash", "hang"])
async def test_a_subscription_respawns_with_its_backoff_and_alone(waits, host, provider, kind):
    victim = await start(waits, provider.request())
    sibling = await start(waits, provider.request("other"), S2)
    await advance(waits, 700)
    before = await waits.show(victim)
    sibling_actor = waits._opened().runtime.subscriptions[sibling]
    getattr(Faults(waits), kind)(f"subscription:{victim}", "receive")
    provider.hint()
    await advance(waits, 90)

    assert await waits.show(victim) == before
    assert waits._opened().runtime.subscriptions[sibling] is sibling_actor
    restarts = {each.address: each.restarts for each in (await waits.status()).subscriptions}
    assert restarts == {f"subscription:{victim}": 1, f"subscription:{sibling}": 0}
    provider.finish()
    await wait_until_idle(waits)
    assert outcomes(host) == ["satisfied"]


@pytest.mark.parametrize("stage", ["read", "evaluate"])
async def test_poison_in_a_shared_batch_is_quarantined_alone(system, host, provider, stage, caplog):
    class Fragile(provider.adapter):
        batch_size = 10

        async def read(self, key, watches):
            if stage == "read" and any(watch.caller == S1 for watch in watches):
                raise KeyError("token-123")
            return await super().read(key, watches)

        def evaluate(self, watch, snapshot):
            if watch.caller == S1:
                raise KeyError("token-123")
            return snapshot

    async with system(adapters=[Fragile]) as waits:
        callers = [S1, S2, S2]
        requests = [provider.request(), provider.request(), provider.request("other")]
        await asyncio.gather(*map(waits.register, requests, callers))
        provider.hint()
        await advance(waits, 10)
        (wake,) = host.turns
        assert (wake.session_id, wake.outcome) == ("s1", "failed")
        assert "crashed 5 times (KeyError)" in wake.summary
        status = await waits.status()
        assert status.quarantined_count == 1
        assert {each.restarts for each in (*status.services, *status.subscriptions)} == {0}
        provider.finish()
        assert (await host.wait_for_turns(2))[1].outcome == "satisfied"
    assert "actor_crashed" in caplog.text
    assert "token-123" not in caplog.text


async def test_restarting_the_host_does_not_reset_a_crash_count(system, host, provider):
    provider.errors["job"] = KeyError()
    for _ in range(5):
        assert host.turns == []
        async with system() as waits:
            await start(waits, provider.request(), key="k")
            await wait_until_idle(waits)
    assert outcomes(host) == ["failed"]


async def test_a_restarted_poller_gets_its_subscribers_back(waits, host):
    await start(waits, on())
    await wait_until_idle(waits)
    Faults(waits).crash("poller:signal", "receive")
    await waits.signal("go")
    await wait_until_idle(waits)
    poller = (await waits.status()).services[1]
    assert (poller.state, poller.last_crash) == ("restarting", "InjectedCrash")
    await advance(waits, 1)
    assert outcomes(host) == ["satisfied"]


@pytest.mark.parametrize("kind", ["crash", "hang"])
async def test_a_store_outage_counts_against_no_subscription(waits, host, provider, kind):
    await start(waits, provider.request())
    await start(waits, provider.request("other"))
    await wait_until_idle(waits)
    fault = getattr(Faults(waits), kind)("store", "before:commit", times=1_000)
    provider.finish()
    await advance(waits, 400)
    assert host.turns == []
    # The result was seen during the outage, and the world no longer shows it.
    provider.states.clear()
    fault.release()
    await advance(waits, 40)
    assert outcomes(host) == ["satisfied"]
    assert (await waits.status()).subscriptions[0].restarts == 0


@pytest.mark.parametrize("stuck", ["store", "delivery", "poller:*", "subscription:*"])
async def test_status_answers_while_a_child_is_stuck(waits, provider, stuck):
    await start(waits, provider.request())
    await wait_until_idle(waits)
    fault = Faults(waits).hang(stuck, "receive")
    provider.finish()
    await fault.reached.wait()
    assert (await waits.status()).health == "ok"


async def test_a_crashed_supervisor_starts_again_from_the_store(waits, host):
    await start(waits, on())
    await wait_until_idle(waits)
    Faults(waits).crash("supervisor", "receive")
    await start(waits, on(), S2)
    await advance(waits, 1)
    await waits.signal("go")
    await wait_until_idle(waits)
    assert (len(host.turns), (await waits.status()).supervisor_restarts) == (2, 1)


async def test_a_root_that_gives_up_tells_the_host_and_keeps_every_row(system, host):
    async with system() as waits:
        await start(waits, on())
        Faults(waits).crash("supervisor", "receive", times=99)
        for _ in range(5):
            await waits.status()
            await advance(waits, 2)
        assert "gave up" in host.failure
        assert (await waits.status()).health == "failed"
        with pytest.raises(Unavailable, match="gave up"):
            await start(waits, on())
    async with system() as waits:
        await waits.signal("go")
        await wait_until_idle(waits)
    assert outcomes(host) == ["satisfied"]


async def test_an_open_row_with_no_actor_is_found_again(waits, host, provider):
    subscription_id = await start(waits, provider.request())
    await wait_until_idle(waits)
    waits._opened().runtime.subscriptions[subscription_id].stop()
    provider.finish()
    await advance(waits, 300)
    assert outcomes(host) == ["satisfied"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE subscriptions SET caller = '{' WHERE session_id = 's1'",
        "UPDATE subscriptions SET status = 'levitating' WHERE session_id = 's1'",
        "UPDATE cursors SET result = '[]' WHERE subscription_id IN"
        " (SELECT id FROM subscriptions WHERE session_id = 's1')",
        "UPDATE targets SET source = 'removed', connection = 'removed' WHERE title = 'job'",
        "UPDATE targets SET condition_version = 9 WHERE title = 'job'",
    ],
)
async def test_an_unusable_row_is_parked_and_keeps_its_deadline(system, host, provider, damage):
    async with system() as waits:
        parked = await start(waits, provider.request(timeoutSeconds=100))
        await start(waits, on(), S2)
    sql(waits.path, damage)
    async with system() as waits:
        await waits.signal("go")
        await advance(waits, 99)
        assert "parked" in (await waits.show(parked)).error
        await advance(waits, 31)
    assert outcomes(host) == ["satisfied", "expired"]
    assert host.turns[1].evidence["verified"] is False


async def test_waits_beyond_a_lowered_cap_are_parked_with_their_deadlines(system, host):
    async with system() as waits:
        for hours in (3, 2, 1):
            await start(waits, on(timeoutSeconds=hours * 3_600), Caller(session_id=f"{hours}h"))
    async with system(settings={"limits": {"max_waits": 1}}) as waits:
        await wait_until_idle(waits)
        status = await waits.status()
        assert (status.subscription_count, status.parked_count) == (1, 2)
        await advance(waits, 3 * 3_600)
    assert [wake.session_id for wake in host.turns] == ["1h", "2h", "3h"]


async def test_overdue_waits_are_read_first_after_a_restart(system, provider, clock):
    async with system() as waits:
        for number in range(20):
            await start(waits, provider.request(f"job{number}"))
        await start(waits, provider.request("overdue", timeoutSeconds=60))
    clock.jump(3_600)
    provider.reads.clear()
    async with system() as waits:
        await wait_until_idle(waits)
    assert provider.reads[0][0] == "overdue"
    assert len(provider.reads) <= 22


async def test_it_leaves_the_host_s_loop_and_logging_as_it_found_them(system):
    handlers, tasks = list(logging.root.handlers), asyncio.all_tasks()
    for _ in range(10):
        async with system() as waits:
            await start(waits, on())
    assert (logging.root.handlers, asyncio.all_tasks()) == (handlers, tasks)


def test_a_host_that_never_closes_it_can_still_exit(tmp_path):
    script = """
import sys, wakeon
waits = wakeon.BlockingWaitSystem(sys.argv[1], host=type("Host", (), {"admit": print})())
waits.open()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "waits.db"], check=True, timeout=60)
