"""The Goal contract, shown on the reference Host with a scripted model."""

import asyncio
import json
import runpy
import uuid
from contextlib import asynccontextmanager

import pytest

from examples.reference_host.host import ReferenceHost
from examples.reference_host.model import Call, Tool, reply
from wakeon import Admitted, Caller
from wakeon.testing import (
    FakeProvider,
    Faults,
    HostRig,
    KilledHostContract,
    advance,
    wait_until_idle,
)

FINISH = reply("Done.", Call(name="FinishGoal"), tokens=1)


def wait_on(name="job", tokens=100, **fields):
    request = FakeProvider.request(name, **fields)
    return reply("", Call(name="WaitForEvent", arguments=request), tokens=tokens)


class Script:
    """A model that gives its answers in order. An Event among them holds it until it is set."""

    def __init__(self):
        self.answers = []
        self.calls = []
        self.held = asyncio.Event()

    async def __call__(self, messages, tools):
        self.calls.append((messages, {tool.name for tool in tools}))
        if isinstance(self.answers[0], asyncio.Event):
            self.held.set()
            await self.answers.pop(0).wait()
        return self.answers.pop(0)


@pytest.fixture
def model():
    return Script()


@pytest.fixture
def used():
    return []


@pytest.fixture
def start(tmp_path, model, clock, provider, used):
    async def use(name):
        used.append(name)
        return "ok"

    tools = [
        Tool("read_log", "Read the log.", lambda: use("read_log"), read_only=True),
        Tool("push", "Push a commit.", lambda: use("push")),
    ]
    defaults = {"tools": tools, "clock": clock, "adapters": [provider.adapter]}
    return lambda **options: ReferenceHost(tmp_path, model, **defaults | options)


@pytest.fixture
async def host(start):
    async with start(slots=1) as opened:
        opened.open_session("s", "continue")
        yield opened


async def rest(host, seconds=0):
    await advance(host.waits, seconds)
    while True:
        seen = host.records.turns("s")
        await host.until_idle()
        await wait_until_idle(host.waits)
        await host.until_idle()
        if host.records.turns("s") == seen:
            return


async def begin_waiting(host, model, first=None, **limits):
    model.answers.append(first or wait_on())
    await host.set_goal("s", "Get CI green.", **limits)
    await rest(host)
    (view,) = await host.waits.waiting("s")
    return view.subscription_id


def origins(host):
    return [turn.origin for turn in host.records.turns("s")]


async def test_a_wait_ends_the_turn_and_frees_the_only_slot(host, model):
    await begin_waiting(host, model)
    assert len(model.calls) == 1
    host.open_session("other")
    model.answers.append(reply("Hello."))
    await host.say("other", "Hello?")
    await host.until_idle()
    assert [turn.state for name in ("s", "other") for turn in host.records.turns(name)] == [
        "done",
        "done",
    ]


async def test_a_refused_wait_does_not_end_the_turn(host, model):
    model.answers += [wait_on(mode="continue"), FINISH]
    await host.set_goal("s", "Get CI green.")
    await rest(host)
    assert "comes from the Host" in model.calls[1][0][-1].text
    assert origins(host) == ["goal"]


async def test_a_waiting_goal_spends_nothing_even_after_a_restart(start, model, provider):
    async with start() as host:
        host.open_session("s", "continue")
        await begin_waiting(host, model)
        await rest(host, 1800)
    async with start() as host:
        await rest(host, 1800)
        assert (await host.standing("s"), len(model.calls)) == ("waiting", 1)
        model.answers.append(FINISH)
        provider.finish()
        await rest(host)
        assert origins(host) == ["goal", "wake"]
        assert (await host.standing("s"), host.records.goal("s").iterations) == ("finished", 1)


async def test_the_last_iteration_still_gets_its_follow_up(host, model, provider):
    await begin_waiting(host, model, max_iterations=1)
    assert await host.standing("s") == "waiting"
    model.answers.append(reply("CI is green."))
    provider.finish()
    await rest(host)
    assert (origins(host), await host.standing("s")) == (["goal", "wake"], "exhausted")


async def test_the_deadline_bounds_a_wait(host, model):
    await begin_waiting(host, model, wait_on(timeoutSeconds=60))
    model.answers.append(FINISH)
    await rest(host, 61)
    assert "Outcome: expired" in model.calls[1][0][-1].text


async def test_the_observation_budget_bounds_a_wait(start, model):
    async with start(settings={"limits": {"max_polls": 3}}) as host:
        host.open_session("s", "continue")
        subscription_id = await begin_waiting(host, model)
        model.answers.append(FINISH)
        await rest(host, 600)
        assert (await host.waits.show(subscription_id)).wake.outcome != "satisfied"
        assert origins(host) == ["goal", "wake"]


async def test_the_wake_cap_bounds_a_goal_that_waits_for_what_is_already_true(
    start, model, provider
):
    provider.finish()
    model.answers += [wait_on()] * 4 + [reply("I was told to stop.")]
    async with start(settings={"limits": {"max_consecutive_wakes": 3}}) as host:
        host.open_session("s", "continue")
        await host.set_goal("s", "Get CI green.", max_iterations=1)
        await rest(host)
        assert origins(host) == ["goal", "wake", "wake", "wake"]
        assert "max_consecutive_wakes" in model.calls[-1][0][-1].text


async def test_the_follow_up_has_the_wakes_turn_id_and_typed_provenance(host, model, provider):
    subscription_id = await begin_waiting(host, model)
    model.answers.append(FINISH)
    provider.finish()
    await rest(host)
    first, follow_up = host.records.turns("s")
    wake = (await host.waits.show(subscription_id)).wake
    assert (follow_up.id, host.records.provenance(follow_up)) == (wake.turn_id, wake.provenance)
    assert wake.provenance.caller.turn_id == first.id
    assert host.records.provenance(first) is None


async def test_a_follow_up_is_charged_when_it_is_the_first_turn_to_settle(host, model, provider):
    host.records.replace_goal("s", "Get CI green.", 50, 500)
    caller = Caller(session_id="s", goal_id=host.records.goal("s").id)
    await host.waits.register(provider.request(), caller)
    model.answers.append(reply("A long study of the log.", tokens=700))
    provider.finish()
    await rest(host)
    assert (origins(host), host.records.goal("s").tokens) == (["wake"], 700)
    assert await host.standing("s") == "exhausted"


async def test_a_paused_goal_holds_its_wake(host, model, provider):
    subscription_id = await begin_waiting(host, model)
    await host.steer_goal("s", "paused")
    provider.finish()
    await rest(host, 600)
    assert origins(host) == ["goal"]
    assert (await host.waits.show(subscription_id)).held == "its Goal is paused"
    model.answers.append(FINISH)
    await host.steer_goal("s", "active")
    await rest(host)
    assert origins(host) == ["goal", "wake"]


@pytest.mark.parametrize("ending", ["cleared", "finished", "replaced", "budget"])
async def test_a_goal_that_is_over_refuses_its_wake(host, model, provider, ending):
    budget = 100 if ending == "budget" else None
    subscription_id = await begin_waiting(host, model, token_budget=budget)
    # Straight to the records, as if the Host had died before it could cancel the wait.
    if ending == "replaced":
        host.records.replace_goal("s", "Something else.", 0, None)
    elif ending != "budget":
        host.records.move_goal(host.records.goal("s").id, ending)
    provider.finish()
    await rest(host)
    view = await host.waits.show(subscription_id)
    assert (view.delivery, origins(host)) == ("refused", ["goal"])
    assert ending in view.held


@pytest.mark.parametrize("ending", ["cleared", "replaced", "finished"])
async def test_a_goal_that_ends_stops_observing(host, model, ending):
    subscription_id = await begin_waiting(host, model)
    model.answers.append(FINISH)
    if ending == "cleared":
        await host.steer_goal("s", "cleared")
    elif ending == "replaced":
        await host.set_goal("s", "Something else.")
    else:
        await host.say("s", "That will do.")
    await rest(host)
    assert (await host.waits.show(subscription_id)).status == "cancelled"


async def test_an_admitted_wake_stays_admitted_after_its_goal_is_over(host, model, provider):
    subscription_id = await begin_waiting(host, model)
    model.answers.append(FINISH)
    provider.finish()
    await rest(host)
    assert await host.admit((await host.waits.show(subscription_id)).wake) == Admitted()
    assert origins(host) == ["goal", "wake"]


async def test_a_cancelled_wait_unblocks_the_goal(host, model):
    subscription_id = await begin_waiting(host, model)
    model.answers.append(FINISH)
    await host.waits.cancel(subscription_id)
    await rest(host)
    assert origins(host) == ["goal", "goal"]


async def test_a_person_is_answered_while_the_goal_waits(host, model, provider):
    await begin_waiting(host, model)
    model.answers += [reply("Still waiting for CI."), FINISH]
    await host.say("s", "How is it going?")
    await rest(host)
    assert (origins(host), await host.standing("s")) == (["goal", "person"], "waiting")
    provider.finish()
    await rest(host)
    assert origins(host) == ["goal", "person", "wake"]


async def test_a_wake_waits_for_the_running_turn(host, model, provider):
    subscription_id = await begin_waiting(host, model)
    model.answers += [go_on := asyncio.Event(), reply("Still waiting."), FINISH]
    await host.say("s", "How is it going?")
    await model.held.wait()
    provider.finish()
    await wait_until_idle(host.waits)
    assert (await host.waits.show(subscription_id)).held == "the Session is busy"
    go_on.set()
    await rest(host)
    assert origins(host) == ["goal", "person", "wake"]


async def test_a_green_wake_does_not_finish_the_goal(host, model, provider):
    await begin_waiting(host, model)
    model.answers += [reply("CI is green."), wait_on("review")]
    provider.finish(verdict="success")
    await rest(host)
    assert (origins(host), await host.standing("s")) == (["goal", "wake", "goal"], "waiting")


async def test_a_session_with_no_goal_wakes(host, model, provider):
    model.answers += [wait_on(), reply("CI is red.")]
    await host.say("s", "Tell me how CI ends.")
    await rest(host)
    provider.finish(verdict="failure")
    await rest(host)
    assert origins(host) == ["person", "wake"]
    assert "Verdict: failure" in model.calls[1][0][-1].text


async def test_a_busy_goal_does_not_keep_out_a_wake_from_before_it(host, model, provider):
    model.answers += [wait_on(), go_on := asyncio.Event(), reply("Working."), reply("CI."), FINISH]
    await host.say("s", "Tell me how CI ends.")
    await rest(host)
    await host.set_goal("s", "Write the changelog.")
    await model.held.wait()
    provider.finish()
    await wait_until_idle(host.waits)
    go_on.set()
    await rest(host)
    assert origins(host) == ["person", "goal", "wake", "goal"]


@pytest.mark.parametrize("granted_at_first", ["analyze", "continue"])
async def test_an_analyze_turn_has_only_allowlisted_tools(
    host, model, provider, used, granted_at_first
):
    host.open_session("s", granted_at_first)
    await begin_waiting(host, model, max_iterations=1)
    host.open_session("s", "analyze")
    forced = (Call(name=name) for name in ("push", "FinishGoal", "read_log"))
    model.answers += [reply("", *forced), reply("The log is fine.")]
    provider.finish()
    await rest(host)
    assert model.calls[1][1] == {"read_log", "WaitForEvent", "ListWaits", "CancelWait"}
    assert (used, host.records.goal("s").status) == (["read_log"], "active")


async def test_an_analyze_turn_gains_no_rights_by_waiting_again(host, model, provider):
    host.open_session("s", "analyze")
    await begin_waiting(host, model, max_iterations=1)
    host.open_session("s", "continue")
    model.answers += [wait_on(), reply("Done.")]
    provider.finish()
    await rest(host)
    assert [turn.mode for turn in host.records.turns("s")] == ["continue", "analyze", "analyze"]


@pytest.mark.parametrize("granted_at_first", ["notify", "continue"])
async def test_a_notify_wake_tells_the_person_and_starts_no_turn(
    start, model, provider, granted_at_first
):
    notices = []
    async with start(notify=notices.append) as host:
        host.open_session("s", granted_at_first)
        await begin_waiting(host, model, max_iterations=1)
        host.open_session("s", "notify")
        provider.finish()
        await rest(host)
        assert (notices, origins(host)) == (["job is done"], ["goal"])


async def test_a_turn_cut_off_after_it_registered_waits_once(start, model, provider):
    model.answers += [wait_on(), FINISH]
    async with start() as host:
        registered = Faults(host.waits).hang("api", "after:register")
        host.open_session("s", "continue")
        await host.set_goal("s", "Get CI green.")
        await registered.reached.wait()
    provider.finish()
    async with start() as host:
        await rest(host)
        assert origins(host) == ["goal", "wake"]
        assert len(await host.waits.list_waits("s", finished=True)) == 1


async def test_a_command_that_was_cut_off_is_not_run_again(start, model, used):
    began = asyncio.Event()

    async def push_for_ever():
        began.set()
        await asyncio.Event().wait()

    model.answers.append(reply("", Call(name="push")))
    async with start(tools=[Tool("push", "Push a commit.", push_for_ever)]) as host:
        host.open_session("s")
        await host.say("s", "Push it.")
        await began.wait()
    async with start() as host:
        await rest(host)
        assert ([turn.state for turn in host.records.turns("s")], used) == (["interrupted"], [])


async def test_a_failing_model_pauses_the_goal(host):
    await host.set_goal("s", "Get CI green.")
    await rest(host)
    assert (origins(host), await host.standing("s")) == (["goal"], "paused")


def test_the_example_runs(capsys):
    runpy.run_module("examples.reference_host", run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "Started: the Goal is waiting, after the Turns ['goal']",
        "Restarted: the Goal is waiting, after the Turns ['goal']",
        "Approved: the Goal is finished, after the Turns ['goal', 'wake']",
    ]


def wait_for_the_objective(messages, tools):
    if messages[-1].role == "wake":
        return FINISH
    return reply("", Call(name="WaitForEvent", arguments=json.loads(messages[-1].text)))


class GoalRig(HostRig):
    @asynccontextmanager
    async def open(self, store):
        async with ReferenceHost(store.parent, wait_for_the_objective) as self.host:
            yield self.host, self.host.waits

    async def begin_waiting(self, request):
        session_id = str(uuid.uuid4())
        self.host.open_session(session_id, "continue")
        await self.host.set_goal(session_id, json.dumps(request))
        await self.host.until_idle()
        return session_id

    async def follow_ups(self, session_id):
        await self.host.until_idle()
        turns = self.host.records.turns(session_id)
        return sum(turn.origin == "wake" and turn.state == "done" for turn in turns)


class TestReferenceHost(KilledHostContract):
    @pytest.fixture
    def rig(self):
        return GoalRig()
