"""What the Hosts for frameworks must do, written once against a rig for each."""

import asyncio
import json
import pickle
import signal
import sys

import pytest

from tests.frameworks.scripted import PUSH, READ_LOG, wait_on
from wakeon.hosts import framework
from wakeon.testing import Faults, KilledHostContract


class FollowUpContract(KilledHostContract):
    """For every subclass of `FrameworkHost`."""

    @pytest.fixture
    def store(self, tmp_path):
        return tmp_path / "waits.db"

    async def test_a_follow_up_that_fails_is_reported_and_not_repeated(self, rig, store):
        async def fail():
            raise ConnectionError("the model is down")

        async with rig.open(store) as (host, _):
            session_id = await rig.begin(wait_on("a"))
            rig.before_answer = fail
            await rig.deliver(session_id, "a")
            await host.until_idle()
        async with rig.open(store) as (host, _):
            await host.until_idle()
        assert [type(each.error) for each in rig.ended] == [ConnectionError]
        assert len(rig.prompts) == 2

    @pytest.mark.parametrize("point", ["before:register", "after:register"])
    async def test_a_follow_up_cut_off_as_it_waits_again_waits_once(self, rig, store, point):
        async with rig.open(store) as (_, waits):
            session_id = await rig.begin(wait_on("a", wait_on("b")))
            registering = Faults(waits).hang("api", point)
            await rig.deliver(session_id, "a")
            await registering.reached.wait()
        async with rig.open(store) as (host, waits):
            await host.until_idle()
            await rig.deliver(session_id, "b")
            assert await rig.follow_ups(session_id) == 2
            assert len(await waits.list_waits(session_id, finished=True)) == 2

    async def test_a_wake_is_tried_until_it_is_stored(self, rig, store, monkeypatch):
        outage = [ConnectionError("the framework's database is down")] * 20

        async def follow_up(wake):
            if outage:
                raise outage.pop()
            return await type(host).follow_up(host, wake)

        monkeypatch.setattr(framework, "_FIRST_RETRY_SECONDS", 0)
        async with rig.open(store) as (host, _):
            session_id = await rig.begin(wait_on("a"))
            host.follow_up = follow_up
            await rig.deliver(session_id, "a")
            assert await rig.follow_ups(session_id) == 1

    async def test_a_wake_left_on_record_is_not_repeated_after_a_person_spoke(self, rig, store):
        async with rig.open(store) as (host, _):
            session_id = await rig.begin(wait_on("a"))
            view = await rig.deliver(session_id, "a")
            await rig.say(session_id, "Thanks.")
            await host._recover(view.wake)
        assert (len(rig.prompts), {each.error for each in rig.ended}) == (3, {None})

    async def test_a_restart_with_fewer_rights_binds_an_admitted_wake(self, rig, store):
        rig.options = {"mode": "continue"}
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a", PUSH, READ_LOG))
            reached, _ = rig.hold("before_answer")
            await rig.deliver(session_id, "a")
            await reached.wait()
        rig.options = {}
        async with rig.open(store):
            assert (await rig.follow_ups(session_id), rig.used) == (1, ["read_log"])


class ConversationContract(FollowUpContract):
    """For the Hosts that suspend a call."""

    async def test_a_wait_ends_the_turn_and_the_wake_answers_its_call(self, rig, store):
        async with rig.open(store) as (_, waits):
            session_id = await rig.begin(wait_on("a"))
            assert len(rig.prompts) == 1
            view = await rig.deliver(session_id, "a")
            assert await rig.follow_ups(session_id) == 1
            assert len(await waits.list_waits(session_id, finished=True)) == 1
            assert await rig.answers(session_id) == [rig.prompts[1][-1]]
        assert len(rig.prompts) == 2
        assert [(each.wake, each.error) for each in rig.ended] == [(view.wake, None)]

    async def test_a_refused_request_goes_back_to_the_model(self, rig, store):
        async with rig.open(store) as (_, waits):
            session_id = await rig.begin(["WaitForEvent", wait_on("a")[1] | {"mode": "continue"}])
            assert "comes from the Host" in rig.prompts[1][-1]
            assert await waits.waiting(session_id) == []

    async def test_a_duplicate_does_not_answer_a_later_wait(self, rig, store):
        async with rig.open(store) as (host, _):
            session_id = await rig.begin(wait_on("a", wait_on("b")))
            first = await rig.deliver(session_id, "a")
            await host.until_idle()
            await host.admit(first.wake)
            # Even past the record of admissions, as after a crash at the very end of the Turn.
            await host._recover(first.wake)
            assert (await rig.follow_ups(session_id), len(rig.prompts)) == (1, 2)
            await rig.deliver(session_id, "b")
            assert await rig.follow_ups(session_id) == 2

    async def test_a_condition_that_comes_true_at_once_wakes_after_the_turn(self, rig, tmp_path):
        (workspace := tmp_path / "work").mkdir()
        rig.options = {"workspace": workspace}
        async with rig.open(tmp_path / "waits.db") as (_, waits):
            registering = Faults(waits).hang("api", "after:register")
            session_id = await rig.new_session()
            turn = asyncio.create_task(rig.say(session_id, json.dumps([wait_on("a")])))
            await registering.reached.wait()
            await waits.signal("a")
            registering.release()
            await turn
            (view,) = await waits.list_waits(session_id, finished=True)
            view = await rig.until(view.subscription_id, lambda view: view.delivery == "admitted")
            assert await rig.follow_ups(session_id) == 1
            assert view.wake.provenance.caller.workspace == str(workspace)

    async def test_a_person_can_speak_while_it_waits(self, rig, store):
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a"))
            reached, go_on = rig.hold("before_answer")
            speaking = asyncio.create_task(rig.say(session_id, "Any news?"))
            await reached.wait()
            (view,) = await rig.host.waits.waiting(session_id)
            await rig.host.waits.signal("a")
            await rig.until(view.subscription_id, lambda view: view.held == "the Session is busy")
            go_on.set()
            await speaking
            await rig.until(view.subscription_id, lambda view: view.delivery == "admitted")
            assert await rig.follow_ups(session_id) == 1
            assert await rig.answers(session_id) == rig.overtaken
        assert "Any news?" in rig.prompts[-1] and "[wakeon" in rig.prompts[-1][-1]

    async def test_an_earlier_wake_does_not_answer_a_later_call(self, rig, store):
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a"))
            await rig.say(session_id, json.dumps([wait_on("b")]))
            for count, name in enumerate("ab", 1):
                await rig.deliver(session_id, name)
                assert await rig.follow_ups(session_id) == count
                assert f"signal {name}" in rig.prompts[-1][-1]
            assert await rig.answers(session_id) == rig.overtaken * 2

    async def test_a_wait_beside_another_call_is_refused_and_repeats_nothing(self, rig, store):
        async with rig.open(store) as (_, waits):
            session_id = await rig.begin(PUSH, wait_on("a"))
            assert (rig.used, await waits.waiting(session_id)) == (["push"], [])
            assert "by itself" in rig.prompts[1][-1]

    @pytest.mark.parametrize(
        ("mode", "used"), [("analyze", ["read_log"]), ("continue", ["push", "read_log"])]
    )
    async def test_a_follow_up_is_held_to_its_mode(self, rig, store, mode, used):
        rig.options = {"mode": mode}
        async with rig.open(store) as (host, _):
            session_id = await rig.begin(wait_on("a", PUSH, READ_LOG))
            await rig.deliver(session_id, "a")
            await host.until_idle()
            assert sorted(rig.used) == used
            await rig.say(session_id, json.dumps([PUSH]))
            assert rig.used[len(used) :] == ["push"]

    async def test_the_model_can_list_and_cancel_its_waits(self, rig, store):
        async with rig.open(store) as (_, waits):
            session_id = await rig.begin(wait_on("a"))
            (view,) = await waits.waiting(session_id)
            await rig.say(session_id, json.dumps([["ListWaits", {}]]))
            assert view.subscription_id in rig.prompts[-1][-1]
            cancel = ["CancelWait", {"subscriptionId": view.subscription_id}]
            await rig.say(session_id, json.dumps([cancel]))
            assert await waits.waiting(session_id) == []

    @pytest.mark.parametrize("is_overtaken", [False, True])
    async def test_a_follow_up_that_was_cut_off_is_carried_on(self, rig, store, is_overtaken):
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a", READ_LOG, PUSH))
            if is_overtaken:
                await rig.say(session_id, "Any news?")
            reached, _ = rig.hold("before_answer")
            await rig.deliver(session_id, "a")
            await reached.wait()
        async with rig.open(store):
            assert await rig.follow_ups(session_id) == 1
            assert (await rig.history(session_id))[-1] == ("model", "Noted.")
        assert (rig.used, [each.error for each in rig.ended]) == (["read_log"], [None])

    @pytest.mark.parametrize("step", ["model", "tool"])
    async def test_a_follow_up_that_was_killed_is_carried_on(self, rig, store, step):
        unopened = type(rig)()
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a", READ_LOG))
        script = (
            "import asyncio, pickle, sys; f, *a = pickle.load(sys.stdin.buffer); asyncio.run(f(*a))"
        )
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-c", script, stdin=asyncio.subprocess.PIPE
        )
        await child.communicate(pickle.dumps((unopened.die_following_up, store, session_id, step)))
        assert child.returncode == -signal.SIGKILL
        async with rig.open(store):
            assert await rig.follow_ups(session_id) == 1
            assert (await rig.history(session_id))[-1] == ("model", "Noted.")
        assert (rig.used, [each.error for each in rig.ended]) == (["read_log"], [None])

    async def test_a_turn_cut_off_after_it_registered_still_wakes(self, rig, store):
        async with rig.open(store) as (_, waits):
            registered = Faults(waits).hang("api", "after:register")
            session_id = await rig.new_session()
            turn = asyncio.create_task(rig.say(session_id, json.dumps([wait_on("a")])))
            await registered.reached.wait()
            turn.cancel()
            await asyncio.wait([turn])
        async with rig.open(store):
            await rig.deliver(session_id, "a")
            assert await rig.follow_ups(session_id) == 1
            assert len(await rig.answers(session_id)) == 1

    async def test_a_wake_follows_a_turn_that_was_cut_off_in_a_tool(self, rig, store):
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a"))
            reached, _ = rig.hold("before_push")
            turn = asyncio.create_task(rig.say(session_id, json.dumps([PUSH])))
            await reached.wait()
            turn.cancel()
            await asyncio.wait([turn])
            await rig.deliver(session_id, "a")
            assert await rig.follow_ups(session_id) == 1
        assert (rig.used, [each.error for each in rig.ended]) == ([], [None])

    async def test_an_agent_that_a_tool_runs_is_held_to_the_mode_too(self, rig, store):
        async def run_another_agent():
            rig.before_read = None
            await rig.begin(PUSH)

        async with rig.open(store) as (host, _):
            session_id = await rig.begin(wait_on("a", READ_LOG))
            rig.before_read = run_another_agent
            await rig.deliver(session_id, "a")
            await host.until_idle()
        assert rig.used == ["read_log"]
