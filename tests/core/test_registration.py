import asyncio

import pytest

from tests.core.common import S1, S2, on, outcomes, start
from wakeon import (
    Allow,
    Ask,
    BadSettings,
    Caller,
    Deny,
    Policy,
    Request,
    RequestRefused,
    UnknownWait,
)
from wakeon.testing import Faults, advance, wait_until_idle


async def test_a_condition_that_already_holds_is_answered_by_one_wake(waits, host, provider):
    provider.finish()
    registered = await waits.register(Request(**provider.request()), S1)
    await wait_until_idle(waits)
    assert registered.status == "active"
    assert outcomes(host) == ["satisfied"]


async def test_a_condition_that_comes_true_during_registration_is_seen(waits, host, provider):
    fault = Faults(waits).hang("api", "before:register")
    registering = asyncio.create_task(waits.register(provider.request(), S1))
    await fault.reached.wait()
    provider.finish()
    await wait_until_idle(waits)
    fault.release()
    await registering
    await wait_until_idle(waits)
    assert outcomes(host) == ["satisfied"]


async def test_one_key_is_one_subscription_even_when_calls_race(waits):
    replies = await asyncio.gather(*(waits.register(on(), S1, key="k") for _ in range(5)))
    assert len({each.subscription_id for each in replies}) == 1
    assert sum(each.created for each in replies) == 1
    assert await start(waits, on(), S2, key="k") != replies[0].subscription_id
    with pytest.raises(RequestRefused, match="different request"):
        await waits.register(on("other"), S1, key="k")


async def test_a_registration_that_is_abandoned_after_its_commit_is_still_observed(waits, host):
    fault = Faults(waits).hang("api", "after:register")
    registering = asyncio.create_task(waits.register(on(), S1))
    await fault.reached.wait()
    registering.cancel()
    await waits.signal("go")
    await wait_until_idle(waits)
    assert outcomes(host) == ["satisfied"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "signl"}, "`source` cannot be `signl`. Did you mean `signal`?"),
        (
            {"timeoutSecond": 5},
            "`timeoutSecond` is not a known field. Did you mean `timeoutSeconds`",
        ),
        ({"resource": {"nme": "x"}}, "`resource.nme` is not a known field. Did you mean `name`?"),
        ({"resource": "go"}, "`resource` must be an object"),
        ({"condition": {"type": "recieved"}}, "Did you mean `received`?"),
        ({"condition": {}}, "`condition.type` is required"),
        ({"condition": {"type": "received", "version": 2}}, "`condition.version` cannot be `2`"),
        ({"connection": "work"}, "`connection` cannot be `work`"),
        ({"timeoutSeconds": 0}, "`timeoutSeconds`: Input should be greater than 0"),
        ({"timeoutSeconds": 1e12}, "`timeoutSeconds` is at most 7776000"),
        ({"timeoutSeconds": float("nan")}, "`timeoutSeconds`"),
        ({"reason": "\ud800"}, "valid Unicode"),
        ({"reason": "x" * 300_000}, "at most 256,000 bytes"),
        *(
            ({name: "x"}, f"`{name}` comes from the Host")
            for name in ("sessionId", "turnId", "goal_id", "workspace", "mode", "userAuthorized")
        ),
    ],
    ids=lambda value: str(value)[:40].encode("ascii", "replace").decode(),
)
async def test_a_bad_request_is_refused_with_what_would_work(waits, change, message):
    with pytest.raises(RequestRefused) as refusal:
        await waits.register(on() | change, S1)
    assert message in str(refusal.value)
    assert await waits.list_waits() == []


async def test_letter_case_and_quoted_numbers_are_forgiven(waits):
    loose = {"source": " Signal", "condition": {"type": "Received", "version": "1"}}
    assert (await waits.register(on(timeoutSeconds="60") | loose, S1)).title == "signal go"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"polling": {"base_second": 1}}, "`polling.base_second` .* Did you mean `base_seconds`"),
        ({"polling": {"base_seconds": 900}}, "`max_seconds` must be at least"),
        ({"connections": {"signl": {}}}, "connections.signl.* Did you mean `signal`"),
        ({"connections": {"signal": {"token": "x"}}}, "`connections.signal.token` is not a known"),
    ],
)
def test_a_mistake_in_the_settings_is_named(system, settings, message):
    with pytest.raises(BadSettings, match=message):
        system(settings=settings)


async def test_a_session_sees_and_steers_only_its_own_waits(waits):
    theirs = await start(waits, on(), S2)
    for call in (waits.show, waits.cancel, waits.pause, waits.resume, waits.collect, waits.result):
        for spelling in (theirs, theirs[-8:]):
            with pytest.raises(UnknownWait):
                await call(spelling, S1)
    assert await waits.list_waits("s1") == []
    assert (await waits.show(theirs[-8:].upper(), S2)).status == "active"


async def test_the_caps_on_open_waits(system):
    async with system(settings={"limits": {"max_waits_per_session": 2, "max_waits": 5}}) as waits:
        tries = [waits.register(on(), S1) for _ in range(4)]
        results = await asyncio.gather(*tries, return_exceptions=True)
        assert sum(isinstance(each, RequestRefused) for each in results) == 2
        for _ in range(3):
            await start(waits, on(), Caller(session_id="me", role="person"))
        await wait_until_idle(waits)
        with pytest.raises(RequestRefused, match="max_waits`"):
            await waits.register(on(), S2)


async def test_a_loop_of_wakes_stops_until_a_person_speaks(system, host, provider):
    provider.finish()
    settings = {"limits": {"max_consecutive_wakes": 3}}
    async with system(settings=settings) as waits:
        for _ in range(3):
            await start(waits, provider.request())
            await wait_until_idle(waits)
    async with system(settings=settings) as waits:
        with pytest.raises(RequestRefused, match="woken 3 times"):
            await start(waits, provider.request())
        await waits.person_spoke("s1")
        await start(waits, provider.request())
        assert len(await host.wait_for_turns(4)) == 4


class Scripted(Policy):
    registering = observing = following_up = acting = Allow()

    def may_register(self, request, caller):
        return self.registering

    def may_observe(self, watch):
        return self.observing

    def may_follow_up(self, wake):
        return self.following_up

    def may_act(self, wake):
        return self.acting


@pytest.fixture
def policy():
    return Scripted()


@pytest.fixture
async def guarded(system, policy):
    async with system(policy=policy) as waits:
        yield waits


@pytest.mark.parametrize("check", ["registering", "observing"])
async def test_the_policy_can_refuse_a_registration(guarded, policy, check):
    setattr(policy, check, Deny("not on Fridays"))
    with pytest.raises(RequestRefused, match="not on Fridays"):
        await guarded.register(on(), S1)


async def test_nothing_is_observed_until_the_user_confirms(system, policy, host, provider):
    policy.registering = Ask("Watch the job?")
    provider.finish()
    async with system(policy=policy) as waits:
        registered = await waits.register(provider.request(), S1)
        assert (registered.status, registered.question) == ("paused", "Watch the job?")
    async with system(policy=policy) as waits:
        await waits.resume(registered.subscription_id)
        await advance(waits, 60)
        assert provider.reads == []
        await waits.confirm(registered.subscription_id)
        await wait_until_idle(waits)
    assert outcomes(host) == ["satisfied"]


async def test_a_wait_that_is_never_confirmed_expires_unseen(guarded, policy, host, provider):
    policy.registering = Ask("Watch the job?")
    provider.finish()
    await start(guarded, provider.request(timeoutSeconds=10))
    await advance(guarded, 10)
    assert (outcomes(host), provider.reads) == (["expired"], [])
    assert "never confirmed" in host.turns[0].summary


async def test_withdrawing_the_right_to_observe_shows_nothing_more(guarded, policy, host, provider):
    await start(guarded, provider.request())
    await wait_until_idle(guarded)
    policy.observing = Deny("access ended")
    provider.finish()
    await wait_until_idle(guarded)
    assert (outcomes(host), host.turns[0].evidence) == (["failed"], {})


async def test_withdrawing_the_right_to_follow_up_is_final(guarded, policy, host):
    subscription_id = await start(guarded, on())
    policy.following_up = Deny("archived")
    await guarded.signal("go")
    await wait_until_idle(guarded)
    policy.following_up = Allow()
    await advance(guarded, 600)
    view = await guarded.show(subscription_id)
    assert (view.delivery, view.held, host.offers) == ("refused", "archived", [])


@pytest.mark.parametrize(("policy", "mode"), [(Policy(), "analyze"), (Scripted(), "continue")])
async def test_continue_needs_a_grant_at_wake_time(guarded, host, mode):
    await start(guarded, on(), Caller(session_id="s1", mode="continue"))
    await guarded.signal("go")
    (wake,) = await host.wait_for_turns()
    assert (wake.mode, bool(wake.notes)) == (mode, mode == "analyze")
