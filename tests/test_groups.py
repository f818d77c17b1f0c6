import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files.support import on
from wakeon import Caller, RequestRefused
from wakeon.adapters.contract import AccessDenied, CouldNotLook, Pending, Satisfied
from wakeon.messages.groups import combine
from wakeon.messages.subscription import Member, Result, Target
from wakeon.messages.text import MAX_EVIDENCE_CHARACTERS
from wakeon.policy import Allow, Ask, Deny, Policy
from wakeon.testing import AdapterContract, FakeProvider, Scenario, advance, wait_until_idle

S1 = Caller(session_id="s1")
RULES = ("all_satisfied", "all_settled", "first")
job = FakeProvider.request


def group(rule, *members, **fields):
    members = [job(each) if isinstance(each, str) else each for each in members]
    return {"source": "group", "resource": {"of": members}, "condition": {"type": rule}, **fields}


async def begin(waits, request, caller=S1):
    registered = await waits.register(request, caller)
    await wait_until_idle(waits)
    return registered.subscription_id


async def only_wake(waits, host):
    await wait_until_idle(waits)
    (wake,) = host.turns
    return wake


def outcomes(wake):
    return [member["outcome"] for member in wake.evidence["members"]]


class TestGroupsOfFiles(AdapterContract):
    @pytest.fixture(params=RULES)
    def scenario(self, request, tmp_path):
        marker, log = tmp_path / "_SUCCESS", tmp_path / "log"

        def make_true():
            marker.touch()
            if request.param != "first":
                log.write_text("done\n")

        return Scenario(
            group(request.param, on(marker), on(log, "contains", text="done")),
            make_true,
            caller=Caller(session_id="s1", workspace=str(tmp_path)),
            break_reads=log.mkdir,
            repair_reads=log.rmdir,
        )


async def test_one_wake_carries_the_result_of_each_source(waits, host, provider, tmp_path):
    signal = {"source": "signal", "resource": {"name": "go"}, "condition": {"type": "received"}}
    (tmp_path / "marker").touch()
    request = group("all_satisfied", "build", signal, on("marker"))
    waiting = await begin(waits, request, Caller(session_id="s1", workspace=str(tmp_path)))
    provider.finish("build")
    await wait_until_idle(waits)
    assert (await waits.show(waiting)).last_seen == "2 of 3 ended"
    assert len(await waits.list_waits()) == 1 and not host.turns

    await waits.signal("go", "ship it")
    wake = await only_wake(waits, host)
    members = wake.evidence["members"]
    assert (wake.outcome, wake.summary) == ("satisfied", "All 3 satisfied")
    assert [each["source"] for each in members] == ["fake", "signal", "file"]
    assert members[1]["evidence"]["payload"] == "ship it"


@pytest.mark.parametrize(
    ("rule", "ends", "outcome", "verdict"),
    [
        ("all_satisfied", ["success", "success"], "satisfied", "success"),
        ("all_satisfied", ["success", "neutral"], "satisfied", "neutral"),
        ("all_satisfied", ["failure", "success"], "satisfied", "failure"),
        ("all_satisfied", ["invalidated"], "invalidated", "neutral"),
        ("all_satisfied", ["failure", "invalidated"], "invalidated", "failure"),
        ("all_settled", ["success", "success"], "satisfied", "success"),
        ("all_settled", ["neutral", "success"], "satisfied", "neutral"),
        ("all_settled", ["invalidated", "success"], "satisfied", "failure"),
        ("all_settled", ["failure", "success"], "satisfied", "failure"),
        ("first", ["success"], "satisfied", "success"),
        ("first", ["failure"], "satisfied", "failure"),
        ("first", ["invalidated"], "invalidated", "neutral"),
    ],
)
async def test_how_results_combine(waits, host, provider, rule, ends, outcome, verdict):
    await begin(waits, group(rule, "a", "b"))
    for name, end in zip("ba", ends, strict=False):
        assert not host.turns
        provider.invalidate(name) if end == "invalidated" else provider.finish(name, end)
        await wait_until_idle(waits)
    wake = await only_wake(waits, host)
    assert (wake.outcome, wake.verdict) == (outcome, verdict)
    if len(ends) == 1:
        assert (wake.evidence["decidedBy"], outcomes(wake)[0]) == (1, "pending")


async def test_members_that_end_together_give_one_wake(waits, host, provider):
    await begin(waits, group("first", "a", "b", "a"))
    provider.finish("a")
    provider.finish("b")
    await advance(waits, 60)
    assert len(host.offers) == 1


@pytest.mark.parametrize("rule", RULES)
async def test_the_deadline_says_what_each_open_member_lacks(waits, host, provider, rule):
    provider.set("a", Pending("2 of 3 checks", {"running": ["lint"]}))
    provider.errors["b"] = CouldNotLook("the server is down")
    await begin(waits, group(rule, "a", "b", timeoutSeconds=60))
    await advance(waits, 120)
    wake = await only_wake(waits, host)
    assert (wake.outcome, wake.evidence["verified"]) == ("expired", False)
    assert wake.summary.startswith("Deadline passed with 2 of 2 still open. a: 2 of 3 checks; b: ")
    assert "the server is down" in wake.summary
    assert wake.evidence["members"][0]["evidence"]["detail"] == {"running": ["lint"]}


@pytest.mark.parametrize(
    ("rule", "ended_after", "outcome"),
    [("all_satisfied", 10, "expired"), ("first", 10, "expired"), ("all_settled", 30, "satisfied")],
)
async def test_a_member_may_have_an_earlier_deadline(
    waits, host, provider, clock, rule, ended_after, outcome
):
    began = clock.now()
    await begin(waits, group(rule, job("a", timeoutSeconds=10), "b", timeoutSeconds=600))
    await advance(waits, 30)
    provider.finish("a")
    provider.finish("b")
    wake = await only_wake(waits, host)
    assert (wake.outcome, outcomes(wake)[0]) == (outcome, "expired")
    assert wake.provenance.ended_at.timestamp() == began + ended_after
    assert wake.verdict != "success"


async def test_no_member_outlives_the_group(waits, host):
    await begin(waits, group("all_settled", job("a", timeoutSeconds=600), timeoutSeconds=10))
    await advance(waits, 10)
    assert (await only_wake(waits, host)).outcome == "expired"


@pytest.mark.parametrize("rule", RULES)
async def test_every_member_gets_a_last_look_after_downtime(system, host, provider, clock, rule):
    async with system() as waits:
        await begin(waits, group(rule, "a", "b", timeoutSeconds=60))
    provider.finish("b")
    if rule != "first":
        provider.finish("a")
    clock.jump(600)
    async with system() as waits:
        wake = await only_wake(waits, host)
    assert (wake.outcome, wake.late) == ("satisfied", True)


async def test_progress_survives_a_restart(system, host, provider):
    async with system() as waits:
        await begin(waits, group("all_satisfied", "a", "b"))
        provider.finish("a", "failure")
        await wait_until_idle(waits)
    del provider.states["a"]
    provider.reads.clear()
    provider.finish("b")
    async with system() as waits:
        wake = await only_wake(waits, host)
    assert (outcomes(wake), wake.verdict) == (["satisfied", "satisfied"], "failure")
    assert "a" not in dict(provider.reads)


@pytest.mark.parametrize("end", ["decided", "cancelled", "paused"])
async def test_members_are_not_observed_once_the_group_stops(waits, provider, tmp_path, end):
    caller = Caller(session_id="s1", workspace=str(tmp_path))
    waiting = await begin(waits, group("first", "a", "b", on("marker")), caller)
    if end == "decided":
        provider.finish("a")
    else:
        await (waits.cancel if end == "cancelled" else waits.pause)(waiting)
    await wait_until_idle(waits)
    provider.reads.clear()
    provider.hint("b")
    await advance(waits, 3_600)
    assert provider.reads == []
    pollers = [each for each in (await waits.status()).services if "poller" in each.address]
    assert [each.notes[0].split(",")[0] for each in pollers] == ["0 watched"] * 2


async def test_an_ended_member_is_left_alone_while_the_rest_go_on(waits, provider):
    await begin(waits, group("all_settled", "a", "b"))
    provider.finish("a")
    await wait_until_idle(waits)
    provider.reads.clear()
    await advance(waits, 600)
    assert set(dict(provider.reads)) == {"b"}


async def test_a_member_that_loses_access_fails_by_itself(waits, host, provider):
    await begin(waits, group("all_settled", "a", "b"))
    provider.errors["a"] = AccessDenied("revoked")
    await advance(waits, 1_800)
    assert not host.turns
    provider.finish("b")
    wake = await only_wake(waits, host)
    assert (outcomes(wake), wake.verdict) == (["failed", "satisfied"], "failure")


async def test_a_held_wake_says_which_member_moved_on(waits, host, provider):
    host.busy.add("s1")
    provider.finish("a")
    provider.finish("b")
    await begin(waits, group("all_satisfied", "a", "b"))
    provider.set("b", Pending("running again"))
    host.busy.clear()
    await advance(waits, 600)
    wake = await only_wake(waits, host)
    assert wake.stale and wake.notes == ("Stale: b has changed since this result: running again",)


class ByName(Policy):
    def __init__(self):
        self.hidden = set()

    def may_register(self, request, caller):
        answers = {"denied": Deny("not that one"), "asked": Ask("Watch it?")}
        return answers.get(request.resource.get("name"), Allow())

    def may_observe(self, watch):
        return Deny("no longer yours") if watch.key in self.hidden else Allow()


async def test_each_member_is_authorised_by_itself(system, host, provider):
    policy = ByName()
    async with system(policy=policy) as waits:
        with pytest.raises(RequestRefused, match=r"resource\.of\.1.*not that one"):
            await waits.register(group("first", "a", "denied"), S1)
        assert not await waits.list_waits(finished=True)

        waiting = await begin(waits, group("all_satisfied", "a", "asked"))
        assert (await waits.show(waiting)).question == "Watch it?" and not provider.reads
        await waits.confirm(waiting)
        await wait_until_idle(waits)
        policy.hidden.add("asked")
        await advance(waits, 60)
        wake = await only_wake(waits, host)
    assert (wake.outcome, outcomes(wake)) == ("failed", ["pending", "failed"])


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([], "resource.of"),
        (["a"] * 33, "at most 32"),
        (["a", group("first", "b")], "Groups do not nest"),
        ([job("a", mode="continue")], "comes from the Host"),
        (["a", on("/outside")], "outside the workspace"),
        ([job("a", connection="other")], "`connection` cannot be"),
    ],
)
async def test_a_bad_group_is_refused_whole(waits, tmp_path, members, cause):
    caller = Caller(session_id="s1", workspace=str(tmp_path))
    with pytest.raises(RequestRefused, match=cause):
        await waits.register(group("first", *members), caller)
    assert not await waits.list_waits(finished=True)


async def test_the_largest_group_keeps_every_member_within_the_evidence_limit(
    waits, host, provider
):
    names = [f"{number}{'n' * 200}" for number in range(32)]
    for name in names:
        provider.set(name, Satisfied("s" * 500, "success", {"exitCode": 0, "log": "x" * 20_000}))
    await begin(waits, group("all_satisfied", *names))
    wake = await only_wake(waits, host)
    assert [each["evidence"]["exitCode"] for each in wake.evidence["members"]] == [0] * 32
    assert len(json.dumps(wake.evidence, ensure_ascii=False)) <= MAX_EVIDENCE_CHARACTERS


TARGET = Target("fake", "fake", "fake", "a", "{}", "ready", 1, "{}", "null", "a", 100)
RESULTS = [
    None,
    *(Result("satisfied", "", 0, verdict) for verdict in ("success", "neutral", "failure")),
    *(Result(end, "", 0, evidence='{"verified":true}') for end in ("invalidated", "expired")),
    Result("failed", "", 0),
]


@given(
    st.sampled_from(["all_satisfied", "all_settled"]),
    st.lists(
        st.tuples(st.sampled_from(RESULTS), st.sampled_from([50, 100])), min_size=1, max_size=3
    ),
)
def test_a_group_is_green_exactly_when_every_member_is(rule, states):
    members = [Member(replace(TARGET, deadline=due), result=result) for result, due in states]
    combined = combine(rule, members, 100, 0)

    def is_green(result):
        return bool(result and result.outcome == "satisfied" and result.verdict != "failure")

    assert is_green(combined) == all(is_green(result) for result, _ in states)
    assert combined is not None or any(result is None for result, _ in states)
