"""`required_ci` beyond the 25 cases."""

import pytest

from tests.github.cases import finished
from tests.github.simulator.server import TOKEN
from wakeon import RequestRefused

LOG = """\ufeff2027-01-02T10:00:00.1234567Z ##[group]Run pytest
2027-01-02T10:00:01.1234567Z \x1b[31mFAILED test_parser.py::test_empty\x1b[0m - KeyError: 'é'
2027-01-02T10:00:02.1234567Z ##[error]Process completed with exit code 1.
2027-01-02T10:00:03.1234567Z Post job cleanup.
"""


async def test_a_failure_wakes_at_once_with_steps_link_and_log(rig, github, repo, pull):
    repo.protect("test", "slow")
    run = pull.head.run()
    test, _ = run.job("test", log="noise\n" * 200_000 + LOG[1:]), run.job("slow")
    await rig.register("required_ci")
    assert await rig.silence() == "0 of 2 required checks passed; waiting for test, slow"
    test.set("failure")
    wake = await rig.wake()
    (failed,) = wake.evidence["failed"]
    assert (wake.verdict, wake.resource_version) == ("failure", pull.head.sha)
    assert (failed["name"], failed["workflow"], failed["failedSteps"]) == (
        "test",
        "CI",
        ["Run test"],
    )
    assert failed["url"].endswith(f"/actions/runs/{run.id}/job/{test.id}")
    assert failed["logExcerpt"].endswith(
        "FAILED test_parser.py::test_empty - KeyError: 'é'\n"
        "##[error]Process completed with exit code 1."
    )
    assert len(failed["logExcerpt"]) <= 3000
    assert wake.evidence["unfinished"] == ["slow"]
    assert ["authorization" in request.headers for request in github.storage_requests] == [False]


async def test_a_log_that_cannot_be_read_does_not_hold_up_the_wake(rig, github, repo, pull):
    repo.protect("test")
    finished(pull.head.run(), test="failure")
    github.fail(500, path="/logs")
    await rig.register("required_ci")
    (failed,) = (await rig.wake(within=0)).evidence["failed"]
    assert failed["failedSteps"] == ["Run test"]
    assert "logExcerpt" not in failed


async def test_a_moved_head_invalidates_even_if_the_old_commit_turned_green(rig, repo, pull):
    repo.protect("ci")
    ci = pull.head.run().job("ci")
    await rig.register("required_ci")
    ci.set("success")
    pull.push()
    wake = await rig.wake()
    assert (wake.outcome, wake.evidence["head"]) == ("invalidated", pull.head.sha)


@pytest.mark.parametrize("names_the_commit", [True, False])
async def test_a_head_that_lags_behind_a_push_is_neither_green_nor_superseded(
    rig, repo, pull, names_the_commit
):
    repo.protect("ci")
    finished(pull.head.run(), ci="success")
    pushed = pull.push(lagging=True)
    await rig.register("required_ci", sha=pushed.sha[:9] if names_the_commit else None)
    assert "does not show the push" in await rig.silence()
    finished(pull.push(pushed.sha).run(), ci="failure")
    assert (await rig.wake()).verdict == "failure"


async def test_an_earlier_commit_is_superseded_from_the_start(rig, repo, pull):
    repo.protect("ci")
    earlier = finished(pull.head.run(), ci="success").commit
    pull.push()
    await rig.register("required_ci", sha=earlier.sha)
    assert (await rig.wake(within=0)).evidence["reason"] == "superseded"


async def test_with_nothing_required_everything_must_pass_and_settle(rig, pull):
    registered = await rig.register("required_ci")
    assert "requires no checks" in registered.notes[0]
    assert await rig.silence(60) == "no check has been reported on this commit"
    finished(pull.head.run("Lint"), lint="success")
    assert "nothing changes for 30 s" in await rig.silence(24)
    late = pull.head.run("Test", state="queued")
    await rig.silence(60)
    finished(late, test="success")
    await rig.silence(24)
    await rig.restart()
    wake = await rig.wake(within=30)
    assert wake.verdict == "success"
    assert "2 checks; no check is required" in wake.summary
    assert wake.notes == registered.notes


async def test_what_settled_while_the_host_was_down_needs_no_second_look(rig, clock, pull):
    await rig.register("required_ci", timeout=600)
    await rig.waits.close()
    finished(pull.head.run(), ci="success")
    clock.jump(3600)
    await rig.restart()
    wake = await rig.wake()
    assert (wake.verdict, wake.late) == ("success", True)


async def test_a_pull_request_that_was_just_opened_gets_time_to_start_its_own_run(rig, repo, pull):
    repo.protect("ci")
    finished(pull.head.run(event="push"), ci="success")
    await rig.register("required_ci")
    await rig.silence(3)
    finished(pull.head.run(), ci="failure")
    assert (await rig.wake()).verdict == "failure"


async def test_no_checks_at_all_is_never_green(rig):
    await rig.register("required_ci", timeout=100)
    wake = await rig.wake(within=100)
    assert wake.outcome == "expired"
    assert "no check has been reported" in wake.summary


async def test_a_conflict_is_not_green_just_because_push_workflows_pass(rig, pull):
    pull.mergeable = False
    finished(pull.head.run(event="push"), lint="success")
    await rig.register("required_ci")
    assert (await rig.wake(within=80)).evidence["reason"] == "conflict"


async def test_a_workflow_that_cannot_start_is_a_failure(rig, repo, pull):
    repo.protect("ci")
    pull.head.run(state="startup_failure")
    await rig.register("required_ci")
    wake = await rig.wake(within=80)
    assert (wake.verdict, wake.evidence["failed"][0]["conclusion"]) == (
        "failure",
        "startup_failure",
    )


async def test_a_cancelled_run_gets_time_to_be_replaced(rig, repo, pull):
    repo.protect("ci")
    finished(pull.head.run(), ci="cancelled")
    await rig.register("required_ci")
    await rig.silence(5)
    finished(pull.head.run(), ci="success")
    assert (await rig.wake()).verdict == "success"


async def test_named_checks_replace_the_required_ones(rig, github, repo, pull):
    repo.protect("ci")
    github.tokens[TOKEN].denied = {"contents"}
    with pytest.raises(RequestRefused, match=r"grant it contents=read.*`checks`"):
        await rig.register("required_ci")
    finished(pull.head.run("Docs", "workflow_dispatch"), docs="success")
    await rig.register("required_ci", checks=["docs"])
    assert (await rig.wake()).evidence["rule"] == "named"


async def test_a_mistyped_check_name_gets_the_nearest_one(rig, pull):
    finished(pull.head.run(), **{"test (3.11)": "success"})
    await rig.register("required_ci", checks=["tests (3.11)"])
    assert "the nearest name is test (3.11)" in await rig.silence()


async def test_rules_are_read_again_before_a_verdict(rig, repo, pull):
    repo.protect("ci")
    ci = pull.head.run().job("ci")
    await rig.register("required_ci")
    repo.ruleset("audit")
    ci.set("success")
    assert await rig.silence() == "1 of 2 required checks passed; waiting for audit"


async def test_unreadable_rules_are_not_empty_rules(rig, github, repo, pull):
    repo.ruleset("ci", "audit")
    await rig.register("required_ci")
    github.fail(500, path="/rules/", times=100)
    await rig.restart()
    finished(pull.head.run(), ci="success")
    await rig.silence(120)


async def test_a_stack_follows_the_rules_of_its_base(rig, repo):
    repo.push("release/1.0")
    repo.protect("ci", branch="release/1.0")
    repo.rule("code_scanning", branch="release/1.0")
    upper = repo.pull(base=repo.issues[1].branch)
    upper.stack_base = "release/1.0"
    finished(upper.head.run(), ci="success")
    await rig.register("required_ci", {"repo": "acme/widgets", "number": upper.number})
    wake = await rig.wake(within=0)
    assert "1 required check; other rules gate the merge" in wake.summary


async def test_the_free_plan_has_no_rules(rig, repo):
    repo.private = repo.free_plan = True
    assert "requires no checks" in (await rig.register("required_ci")).notes[0]


async def test_a_status_on_the_test_merge_counts(rig, repo, pull):
    repo.protect("jenkins")
    await rig.register("required_ci")
    pull.test_merge.status("Jenkins", "error", "Build #4 broke")
    assert (await rig.wake()).evidence["failed"][0]["message"] == "Build #4 broke"


async def test_the_previous_heads_test_merge_does_not_count(rig, repo, pull):
    repo.protect("jenkins")
    pull.test_merge.status("jenkins", "success")
    previous = pull.merge_sha
    pull.push()
    pull.merge_sha, pull.mergeable = previous, None
    await rig.register("required_ci")
    assert "jenkins was never reported" in await rig.silence()


async def test_a_fresh_wait_ignores_an_old_status_on_the_test_merge(rig, pull):
    pull.test_merge.status("jenkins", "success")
    await rig.register("required_ci", fresh=True, settleSeconds=0)
    await rig.silence()
    pull.test_merge.status("jenkins", "failure")
    assert (await rig.wake()).verdict == "failure"


async def test_rules_are_read_again_before_the_test_merge_decides(rig, repo, pull):
    repo.protect("jenkins")
    await rig.register("required_ci")
    repo.ruleset("audit")
    pull.test_merge.status("jenkins", "success")
    assert "audit was never reported" in await rig.silence()


async def test_jobs_are_not_judged_without_their_runs(rig, github, repo, pull):
    repo.protect("ci")
    await rig.register("required_ci")
    finished(pull.head.run(event="workflow_dispatch"), ci="success")
    github.fail(404, path="/actions/runs", times=100)
    await rig.silence(60)


async def test_after_downtime_a_conflict_gets_time_to_show(rig, clock, pull):
    await rig.register("required_ci", timeout=86_400)
    await rig.waits.close()
    finished(pull.head.run(event="push"), lint="success")
    pull.mergeable = None
    clock.jump(3600)
    await rig.restart()
    await rig.silence(5)
    pull.mergeable = False
    assert (await rig.wake(within=100)).evidence["reason"] == "conflict"


async def test_a_commit_that_heads_two_pull_requests_is_not_guessed_at(rig, repo, pull):
    repo.pull(sha=pull.head.sha)
    with pytest.raises(RequestRefused, match="name one: acme/widgets#"):
        await rig.register("required_ci", {"repo": "acme/widgets", "sha": pull.head.sha})


@pytest.mark.parametrize("branch", ["HEAD", "HEAD~1", "main^", "main@{1}"])
async def test_what_only_a_checkout_can_resolve_is_no_branch(rig, branch):
    with pytest.raises(RequestRefused, match="give a branch's name"):
        await rig.register("required_ci", {"repo": "acme/widgets", "branch": branch})


async def test_a_commit_is_judged_by_the_pull_request_that_it_heads(rig, repo, pull):
    repo.protect("ci", "slow")
    finished(pull.head.run(), ci="success")
    await rig.register("required_ci", {"repo": "acme/widgets", "sha": pull.head.sha[:8]})
    assert "slow was never reported" in await rig.silence(60)


async def test_a_commit_on_a_branch_ignores_checks_that_only_pull_requests_get(rig, repo):
    repo.protect("title")
    commit = finished(repo.push("main").run(event="push"), ci="success").commit
    await rig.register("required_ci", {"url": f"github.com/acme/widgets/commit/{commit.sha}"})
    assert (await rig.wake(within=40)).verdict == "success"


async def test_closing_the_pull_request_ends_the_wait(rig, pull):
    pull.head.run().job("ci")
    await rig.register("required_ci")
    pull.close()
    assert (await rig.wake()).evidence["reason"] == "closed"


@pytest.mark.parametrize(("hidden", "outcome"), [("success", "satisfied"), ("failure", "failed")])
async def test_checks_that_the_token_cannot_read_never_pass_unseen(
    rig, github, pull, hidden, outcome
):
    github.tokens[TOKEN].denied = {"checks"}
    finished(pull.head.run(), ci="success")
    pull.head.suite(77).check("scan", hidden)
    await rig.register("required_ci")
    assert (await rig.wake(within=1200)).outcome == outcome


async def test_a_held_wake_says_when_the_head_has_moved_since(rig, host, repo, pull):
    repo.protect("ci")
    finished(pull.head.run(), ci="success")
    host.busy.add("s1")
    await rig.register("required_ci")
    pull.push()
    host.busy.clear()
    wake = await rig.wake(within=120)
    assert wake.stale
    assert "superseded" in wake.notes[-1]


async def test_a_held_wake_that_still_stands_is_not_stale(rig, host, pull):
    finished(pull.head.run(), ci="success")
    host.busy.add("s1")
    await rig.register("required_ci", settleSeconds=0)
    host.busy.clear()
    assert not (await rig.wake(within=120)).stale
