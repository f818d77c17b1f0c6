"""What waits cost, and what they do at a limit."""

import math

import pytest

from tests.github.cases import finished
from tests.github.simulator.limits import SECONDARY
from wakeon.adapters.github import ci, client, threads
from wakeon.testing import advance


async def running(rig, repo, count):
    repo.protect("ci")
    jobs = []
    for _ in range(count):
        pull = repo.pull()
        jobs.append(pull.head.run().job("ci"))
        await rig.register("required_ci", {"repo": "acme/widgets", "number": pull.number})
    return jobs


async def test_looking_at_what_has_not_changed_is_free(rig, github, repo):
    await running(rig, repo, 1)
    await rig.register("maintainer_reply")
    spent = github.limits.spent["agent"]
    await rig.silence(60)
    assert github.limits.spent["agent"] == spent


async def test_waits_on_one_resource_share_its_reads(rig, github, pull):
    for condition in ("merged", "closed", "review", "approved"):
        await rig.register(condition, session=condition)
    github.exchanges.clear()
    await rig.silence()
    assert len(github.requests()) == 3


async def test_many_running_waits_cost_one_point_a_look_and_rest_confirms(rig, github, repo):
    jobs = await running(rig, repo, 15)
    github.exchanges.clear()
    spent = github.limits.spent["agent"]
    await rig.silence(36)
    assert [request.path for request in github.requests()] == ["/graphql"] * 3
    assert github.limits.spent["agent"] == spent + 3
    jobs[-1].set("success")
    assert (await rig.wake()).verdict == "success"
    assert len(github.requests("/check-runs")) == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 502},
        {"status": 200, "body": {"errors": [{"message": "Field 'runAttempt' doesn't exist"}]}},
        {"status": 200, "body": {"errors": [{"type": "RATE_LIMITED"}]}},
        {"status": 200, "body": {"data": {"r0": {"object": None}}}},
        {"status": 200, "body": []},
    ],
)
async def test_rest_takes_over_when_graphql_does_not_work(rig, github, repo, fault, monkeypatch):
    monkeypatch.setattr(ci, "GLANCE_ABOVE", 0)
    (job,) = await running(rig, repo, 1)
    github.fail(**fault, path="/graphql", times=math.inf)
    job.set("failure")
    assert (await rig.wake(within=90)).verdict == "failure"


async def test_rest_finds_what_graphql_leaves_out(rig, repo, pull, monkeypatch):
    monkeypatch.setattr(ci, "GLANCE_ABOVE", 0)
    finished(pull.head.run(event="workflow_dispatch"), docs="success")
    await rig.register("required_ci", checks=["docs"])
    assert (await rig.wake(within=45)).verdict == "success"


async def test_many_quiet_waits_are_not_read_again_until_graphql_shows_a_change(
    rig, github, repo, pull, monkeypatch
):
    monkeypatch.setattr(threads, "GLANCE_ABOVE", 0)
    await rig.register("merged")
    await rig.silence()
    github.exchanges.clear()
    await rig.silence(500)
    assert {request.path for request in github.requests()} == {"/graphql"}
    pull.merge()
    assert (await rig.wake(within=300)).verdict == "success"


async def test_the_reserve_is_left_to_other_tools(rig, github, repo):
    (job,) = await running(rig, repo, 1)
    github.limits.charge("agent", "core", 4000)
    await rig.silence()
    job.set("success")
    github.exchanges.clear()
    await rig.restart()
    await rig.silence(3500)
    assert github.requests() == []
    assert (await rig.wake(within=400)).verdict == "success"


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        ({"status": 403, "message": SECONDARY}, 60),
        ({"status": 429, "headers": {"retry-after": 500}}, 500),
        (
            {
                "status": 403,
                "message": "API rate limit exceeded",
                "headers": {
                    "x-ratelimit-limit": 5000,
                    "x-ratelimit-remaining": 0,
                    "x-ratelimit-reset": 1_800_002_012,
                },
            },
            2000,
        ),
    ],
)
async def test_a_limit_is_obeyed_across_a_restart(rig, github, repo, fault, seconds):
    (job,) = await running(rig, repo, 1)
    github.fail(**fault)
    await rig.silence(9)
    job.set("success")
    github.exchanges.clear()
    await rig.restart()
    await rig.silence(seconds - 1)
    assert github.requests() == []
    assert (await rig.wake(within=310)).verdict == "success"


async def test_requests_stay_under_the_limit_for_a_minute(rig, github, repo, monkeypatch):
    monkeypatch.setattr(client, "_PER_ENDPOINT_AND_MINUTE", 8)
    github.limits.per_minute["core"] = 8
    jobs = await running(rig, repo, 3)
    await advance(rig.waits, 120)
    jobs[-1].set("success")
    assert (await rig.wake(within=300)).verdict == "success"
    assert github.limits.refusals == 0


async def test_with_no_token_hours_of_waiting_stay_inside_sixty_an_hour(rig, github, repo):
    rig.environ.clear()
    (job,) = await running(rig, repo, 1)
    await rig.silence(2 * 3600)
    job.set("failure")
    assert (await rig.wake(within=1800)).verdict == "failure"
    assert github.limits.peak[None, "core"] <= 48
