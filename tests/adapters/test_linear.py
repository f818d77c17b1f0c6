import asyncio
from functools import cache
from pathlib import Path

import graphql
import pytest

from tests.adapters.fake_linear import TOKEN, FakeLinear, failure, small_schema
from tests.adapters.loopback import Answer
from tests.adapters.waiting import PERSON, Wait
from wakeon import BadSettings, RequestRefused
from wakeon.adapters.linear.api import COSTS, documents
from wakeon.testing import AdapterContract, Scenario, advance

PUBLISHED = Path(__file__).parents[3] / "shared/data/providers/linear/schema.graphql"


@cache
def published_schema():
    if not PUBLISHED.exists():
        pytest.skip("needs Linear's published schema")
    document = graphql.parse(PUBLISHED.read_text(), no_location=True)
    return graphql.build_ast_schema(document, assume_valid=True)


def on(type, issue="ENG-1", **parameters):
    condition = {"type": type, **parameters}
    return {"source": "linear", "resource": {"issue": issue}, "condition": condition}


@pytest.fixture
async def linear(clock):
    async with FakeLinear(clock.now) as fake:
        fake.add("ENG-1")
        yield fake


@pytest.fixture
async def waits(system, linear):
    async with system(**linear.options) as opened:
        yield opened


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, linear, clock):
        return Scenario(
            on("state", to="Done"),
            lambda: linear.edit("ENG-1", state="Done"),
            break_reads=lambda: setattr(linear, "fault", failure("internal error", TOKEN)),
            repair_reads=lambda: setattr(linear, "fault", None),
            secrets=[TOKEN],
            settings=linear.options["settings"],
            options={"environ": linear.options["environ"]},
            clock=clock,
        )


def test_the_small_schema_is_part_of_the_published_one():
    small, published = small_schema(), published_schema()
    assert graphql.find_breaking_changes(small, published) == []
    for name, kind in small.type_map.items():
        for field, definition in getattr(kind, "fields", {}).items():
            assert str(definition.type) == str(published.type_map[name].fields[field].type)


@pytest.mark.parametrize("schema", [small_schema, published_schema])
async def test_every_query_runs_and_costs_no_more_than_is_budgeted(system, clock, host, schema):
    async with FakeLinear(clock.now, schema()) as linear, system(**linear.options) as waits:
        linear.add("ENG-1")
        linear.add("ENG-2")
        for number in range(11):
            linear.block("ENG-2", f"OPS-{number}")
        for request in (on("assigned", to="ada"), on("state"), on("unblocked", "ENG-2")):
            await Wait.start(waits, request)
        linear.edit("ENG-1", assignee="ada", state="In Review")
        for number in range(11):
            linear.edit(f"OPS-{number}", state="Done")
        await advance(waits, 10)
    assert [wake.outcome for wake in host.turns] == ["satisfied"] * 3
    assert {name for name, _, _ in linear.costs} == set(documents())
    assert all(cost <= COSTS[name] * count + 1 for name, count, cost in linear.costs), linear.costs


@pytest.mark.parametrize(
    "typed", [" eng-1 ", "#ENG-1", "https://linear.app/acme/issue/ENG-1/fix-it#comment-9"]
)
async def test_an_issue_is_named_as_people_paste_it(waits, typed):
    wait = await Wait.start(waits, on("assigned", typed))
    assert wait.registered.title == "ENG-1 to be assigned"


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (on("assigned", "fix the bug"), "such as ENG-123"),
        (on("assigned", "ENG-404"), "no issue ENG-404"),
        (on("assigned", to="nobody"), "No one"),
        (on("assigned", to="Bob Example"), "Several people"),
        (on("state", to=["In", "Review"]), "in quotes"),
        (on("state", to="In Reveiw"), "Did you mean `In Review`"),
    ],
)
async def test_refusals_name_the_remedy(waits, request_, cause):
    with pytest.raises(RequestRefused, match=cause):
        await Wait.start(waits, request_)


@pytest.mark.parametrize("to", ["me", "@ada", "ADA@example.com", "ada example"])
async def test_assigned_to_one_person(waits, linear, to):
    wait = await Wait.start(waits, on("assigned", to=to))
    linear.edit("ENG-1", assignee="bob")
    assert await wait.pending() == "assigned to Bob Example"
    linear.edit("ENG-1", assignee="ada")
    assert (await wait.wake()).summary == "ENG-1 is assigned to Ada Example"


async def test_an_assignee_holds_at_once_unless_a_change_is_asked_for(waits, linear):
    linear.edit("ENG-1", assignee="bob")
    await (await Wait.start(waits, on("assigned"))).wake(0)
    wait = await Wait.start(waits, on("assigned", changed=True))
    await wait.pending()
    linear.edit("ENG-1", delegate="agent")
    assert (await wait.wake()).summary == "ENG-1 is delegated to Agent"


@pytest.mark.parametrize(
    ("to", "state"),
    [("in-review", "In Review"), ("completed", "Released"), (["Done", "cancelled"], "Canceled")],
)
async def test_a_state_by_name_or_type(waits, linear, to, state):
    wait = await Wait.start(waits, on("state", to=to))
    linear.edit("ENG-1", state="In Progress")
    assert await wait.pending() == "in In Progress"
    linear.edit("ENG-1", state=state)
    assert (await wait.wake()).summary == f"ENG-1 moved from Todo to {state}"


@pytest.mark.parametrize("to", [[], "In Review"])
async def test_a_state_that_came_and_went_counts_only_after_registration(waits, linear, to):
    def flicker():
        linear.edit("ENG-1", state="In Review")
        linear.edit("ENG-1", state="Todo")

    flicker()
    wait = await Wait.start(waits, on("state", to=to))
    linear.edit("ENG-1", title="Renamed")
    await wait.pending(60)
    assert [name for name, _, _ in linear.costs].count("StateHistory") == 1
    flicker()
    assert (await wait.wake()).summary == "ENG-1 passed through In Review, and is now Todo"


async def test_a_move_to_another_team_is_followed_and_is_no_change_of_state(waits, linear):
    changed = await Wait.start(waits, on("state"))
    done = await Wait.start(waits, on("state", to="Done"))
    linear.edit("ENG-1", identifier="OPS-7", state="Todo")
    await changed.pending()
    linear.edit("ENG-1", state="Done")
    assert (await done.wake()).summary == "OPS-7 moved from Todo to Done"


@pytest.mark.parametrize(
    ("request_", "change", "summary"),
    [
        (on("state", to="Done"), {"state": "Duplicate"}, "ENG-1 was closed as Duplicate"),
        (on("state", to="In Review"), {"state": "Done"}, "ENG-1 was closed as Done"),
        (on("assigned"), {"state": "Canceled"}, "ENG-1 was closed as Canceled"),
        (on("assigned"), {"archivedAt": "2027-01-01T00:00:00Z"}, "ENG-1 was archived"),
        (on("state"), {"trashed": True}, "ENG-1 was deleted"),
    ],
)
async def test_what_can_no_longer_happen_invalidates(waits, linear, request_, change, summary):
    wait = await Wait.start(waits, request_)
    linear.edit("ENG-1", **change)
    assert (await wait.wake(outcome="invalidated")).summary == summary


async def test_a_finished_issue_can_still_be_released_or_reopened(waits, linear):
    released = await Wait.start(waits, on("state", to="Released"))
    linear.edit("ENG-1", state="Done")
    reopened = await Wait.start(waits, on("state", to="started"))
    await released.pending()
    linear.edit("ENG-1", state="In Progress")
    await reopened.wake()


async def test_unblocked_says_how_each_blocker_was_cleared(waits, linear):
    relations = [linear.block("ENG-1", f"OPS-{number}") for number in range(6)]
    linear.block("ENG-1", "OPS-9", "related")
    wait = await Wait.start(waits, on("unblocked"))
    linear.edit("OPS-0", state="Done")
    linear.edit("OPS-1", state="Duplicate")
    linear.edit("OPS-2", trashed=True)
    relations[3]["type"] = "related"
    relations[4]["archivedAt"] = "2027-01-01T00:00:00Z"
    linear.issues["ENG-1"]["relations"].remove(relations[5])
    linear.block("ENG-1", "OPS-6")
    assert await wait.pending() == "blocked by OPS-6"
    linear.edit("OPS-6", state="Canceled")
    fates = [row["state"] for row in (await wait.wake()).evidence["cleared"]]
    assert fates == ["completed", "duplicate", "deleted", *["unlinked"] * 3, "canceled"]


async def test_a_blocker_on_a_page_that_fails_still_blocks(waits, linear):
    for number in range(12):
        linear.block("ENG-1", f"OPS-{number}", "blocks" if number == 11 else "related")
    linear.page_size = 10
    wait = await Wait.start(waits, on("unblocked"))
    assert await wait.pending() == "blocked by OPS-11"
    linear.fault = lambda body, true: Answer(status=502) if body["variables"]["after"] else true
    assert "502" in await wait.error()


def with_errors(body, true):
    return Answer(true.body | failure("lock timeout").body)


@pytest.mark.parametrize(
    "fault",
    [
        with_errors,
        Answer(b"<html>"),
        Answer({"data": None}),
        Answer({"data": {"issues": {"nodes": [{"id": "x"}]}}}),
        Answer({"errors": "oops"}),
        Answer(status=401),
        Answer(status=429),
    ],
)
async def test_a_bad_answer_is_no_result(waits, linear, fault):
    wait = await Wait.start(waits, on("assigned"))
    linear.edit("ENG-1", assignee="ada")
    linear.fault = fault
    assert await wait.error()


async def test_throttling_in_http_400_pauses_even_across_a_restart(system, linear):
    async with system(**linear.options) as waits:
        wait = await Wait.start(waits, on("assigned"))
        linear.fault = failure("ratelimited", status=400)
        assert "fewer requests" in await wait.error(5)
    linear.fault, asked = None, len(linear.requests)
    linear.edit("ENG-1", assignee="ada")
    async with system(**linear.options) as waits:
        wait = Wait(waits, wait.registered)
        await wait.error(55)
        assert len(linear.requests) == asked
        await wait.wake()


async def test_the_reserve_of_the_reported_quota_is_left_alone(waits, linear):
    linear.left["requests"] = 400
    wait = await Wait.start(waits, on("assigned"))
    assert "quota" in await wait.error(120)
    assert len(linear.requests) == 1


async def test_issues_share_a_request_and_a_hidden_one_harms_no_other(waits, linear):
    names = [f"ENG-{number}" for number in range(2, 22)]
    for name in names:
        linear.add(name)
        linear.block(name, f"OPS-{name[4:]}")
    forbidden, deleted, *others = await asyncio.gather(
        *(Wait.start(waits, on("unblocked", name)) for name in names)
    )
    await advance(waits, 5)
    assert [cost[:2] for cost in linear.costs[20:]] == [("IssuesWithRelations", 20)]

    linear.forbidden.add("OPS-2")
    del linear.issues["ENG-3"]
    for name in names:
        linear.edit(f"OPS-{name[4:]}", state="Done")
    await advance(waits, 20)
    for wait in others:
        await wait.wake(0)
    await forbidden.wake(1_000, "failed")
    assert "deleted" in (await deleted.wake(0, "failed")).summary


async def test_an_agent_is_kept_to_the_listed_teams(system, linear):
    options = linear.options
    options["settings"]["connections"]["linear"]["teams"] = ["OPS"]
    async with system(**options) as waits:
        with pytest.raises(RequestRefused, match="`teams`: OPS"):
            await Wait.start(waits, on("assigned"))
        await Wait.start(waits, on("assigned"), PERSON)
        linear.add("OPS-1")
        wait = await Wait.start(waits, on("assigned", "OPS-1"))
        linear.edit("OPS-1", identifier="HR-1", assignee="ada")
        assert "`teams`: OPS" in await wait.error(5)


async def test_tokens(system, linear):
    environ = {}
    async with system(**linear.options | {"environ": environ}) as waits:
        with pytest.raises(RequestRefused, match="LINEAR_API_KEY is not set"):
            await Wait.start(waits, on("assigned"))
        environ["LINEAR_API_KEY"] = "lin_api_wrong"
        with pytest.raises(RequestRefused, match="rejected the token in LINEAR_API_KEY"):
            await Wait.start(waits, on("assigned"))
        environ["LINEAR_API_KEY"] = "lin_oauth_s3cret\n"
        await Wait.start(waits, on("assigned"))
    with pytest.raises(BadSettings, match="not its value") as raised:
        system(settings={"connections": {"linear": {"token_env": TOKEN}}})
    assert TOKEN not in str(raised.value)
