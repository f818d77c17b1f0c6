"""Calls and faults that are each right alone, taken together."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.core.common import S1, on, start
from wakeon import Admitted, BlockingWaitSystem, Busy, Caller, RequestRefused, Unavailable
from wakeon.adapters.shell_run.runner import Runner
from wakeon.testing import Faults, RecordingHost, advance, wait_until_idle


class TogetherHost:
    def __init__(self):
        self.answer, self.turns = Busy(), []

    async def admit_together(self, wakes):
        if isinstance(self.answer, Exception):
            raise self.answer
        if isinstance(self.answer, Admitted):
            self.turns.append(wakes)
        return self.answer


async def hold_two(waits, second=S1):
    """Two wakes that the Host was too busy for, whose retry timers are out of step."""
    await start(waits, on("a"))
    await start(waits, on("b"), second)
    await waits.signal("a")
    await advance(waits, 20)
    await waits.signal("b")
    await wait_until_idle(waits)


@pytest.mark.parametrize("answer", [Busy(), RuntimeError()], ids=["busy", "unknown"])
async def test_two_turns_never_share_an_id(system, answer):
    async with system(host=(host := TogetherHost())) as waits:
        await hold_two(waits)
        host.answer = answer
        await waits.session_idle("s1")
        await wait_until_idle(waits)
        host.answer = Admitted()
        await advance(waits, 600)
    assert sum(map(len, host.turns)) == 2
    assert len({turn[0].turn_id for turn in host.turns}) == len(host.turns)


async def test_wakes_for_different_hosts_do_not_share_a_turn(system):
    async with system(host=(host := TogetherHost())) as waits:
        await hold_two(waits, Caller(session_id="s1", host="other"))
        host.answer = Admitted()
        await waits.session_idle("s1")
        await wait_until_idle(waits)
    assert [len(turn) for turn in host.turns] == [1, 1]


async def test_a_failure_while_listing_loses_no_result_that_was_taken(waits, host):
    host.busy.add("s1")
    await hold_two(waits)
    Faults(waits).fail("api", "before:mark_read", skip=1)
    listed = await waits.call_tool("ListWaits", {}, S1)
    host.busy.clear()
    await advance(waits, 600)
    assert "Received the signal a" in listed.text
    assert [wake.summary for wake in host.turns] == ["Received the signal b"]


async def test_a_held_result_is_checked_again_before_it_is_collected(waits, host, provider):
    host.busy.add("s1")
    subscription_id = await start(waits, provider.request())
    provider.finish()
    await advance(waits, 600)
    provider.invalidate()
    assert (await waits.collect(subscription_id)).stale


async def test_racing_runs_under_one_key_are_one_and_another_command_is_refused(waits, tmp_path):
    command = [Path("/bin/sh"), "-c", "echo ran >> runs"]
    both = await asyncio.gather(*(waits.run(command, S1, cwd=tmp_path, key="k") for _ in "12"))
    assert sorted(each.created for each in both) == [False, True]
    assert (await waits.result(both[0].subscription_id)).wake.verdict == "success"
    assert (tmp_path / "runs").read_text() == "ran\n"
    with pytest.raises(RequestRefused, match="different request"):
        await waits.run(["false"], S1, key="k")


async def test_a_log_is_kept_from_when_its_result_is_seen(system):
    async with system() as waits:
        registered = await waits.run(["true"], S1)
        await waits.pause(registered.subscription_id)
        runner = Runner(waits.path)
        task = runner.find((await waits.show(registered.subscription_id)).members[0].resource)
        await asyncio.to_thread(task.join)
        os.utime(task.folder, (1, 1))  # It ended long ago, while no one looked.
        await waits.result((await waits.register(on_task(task), S1)).subscription_id)
    runner.prune(before=2)
    assert task.log_path.exists()


def on_task(task):
    resource, condition = {"taskRef": task.ref}, {"type": "terminal"}
    return {"source": "shell_run", "resource": resource, "condition": condition}


def test_threads_that_call_or_close_during_a_close_get_unavailable(tmp_path):
    def hammer(waits, begun):
        begun.wait()
        with pytest.raises(Unavailable):
            while True:
                waits.tool_definitions()

    for _ in range(5):
        with ThreadPoolExecutor(6) as pool:
            with BlockingWaitSystem(tmp_path / "waits.db", host=RecordingHost()) as waits:
                begun = threading.Barrier(5)
                calls = [pool.submit(hammer, waits, begun) for _ in range(4)]
                begun.wait()
                calls.append(pool.submit(waits.close))
            for call in calls:
                call.result(30)


def test_the_blocking_system_runs_an_async_callback(tmp_path):
    told = threading.Event()

    class Host(RecordingHost):
        async def changed(self, change):
            told.set()

    with BlockingWaitSystem(tmp_path / "waits.db", host=Host()) as waits:
        waits.register(on(), S1)
        assert told.wait(5)


async def test_an_offer_in_flight_may_call_back_in_while_the_system_closes(system):
    offered, closing = asyncio.Event(), asyncio.Event()

    class Host(RecordingHost):
        async def admit(self, wake):
            offered.set()
            await closing.wait()
            await waits.waiting(wake.session_id)
            return await super().admit(wake)

    async with system(host=(host := Host())) as waits:
        await start(waits, on())
        await waits.signal("go")
        await offered.wait()
        closing.set()
    assert len(host.turns) == 1
