"""Every condition but `required_ci`."""

import pytest

from tests.github.cases import finished
from tests.github.simulator.server import TOKEN
from wakeon import RequestRefused
from wakeon.adapters.github import threads
from wakeon.testing import advance

SLOWLY = 300


@pytest.fixture
def issue(repo):
    return repo.issue()


def on(subject):
    return {"repo": "acme/widgets", "number": subject.number}


async def test_a_run_wakes_on_its_wanted_attempt_with_the_failed_jobs(rig, pull):
    run = finished(pull.head.run(), test="success")
    await rig.register("run_terminal", {"repo": "acme/widgets", "runId": run.id}, fresh=True)
    assert "waiting for attempt 2" in await rig.silence()
    run.rerun()
    run.job("test", "failure", log="AssertionError")
    run.finish()
    wake = await rig.wake()
    assert (wake.verdict, wake.evidence["attempt"]) == ("failure", 2)
    assert wake.evidence["failed"][0]["logExcerpt"] == "AssertionError"


async def test_a_run_that_awaits_approval_has_not_ended(rig, pull):
    run = pull.head.run(state="action_required")
    await rig.register("run_terminal", {"url": f"github.com/acme/widgets/actions/runs/{run.id}"})
    assert "awaiting approval" in await rig.silence()
    run.rerun()
    finished(run, test="success")
    assert (await rig.wake(SLOWLY)).verdict == "success"


async def test_a_merge_through_the_queue_is_no_ejection(rig, pull):
    pull.enqueue()
    await rig.register("merged")
    pull.dequeue()
    await rig.silence(20)
    pull.merge()
    wake = await rig.wake(30)
    assert (wake.verdict, wake.evidence["mergeCommit"]) == ("success", pull.merge_sha)


async def test_an_ejection_from_before_the_wait_or_undone_since_is_none(rig, pull):
    pull.enqueue()
    pull.dequeue()
    await rig.register("merged")
    await rig.silence(60)
    pull.enqueue()
    pull.dequeue()
    pull.enqueue()
    assert await rig.silence(120) == "in the merge queue"


@pytest.mark.parametrize("condition", ["merged", "review", "approved", "maintainer_reply"])
async def test_closing_unmerged_invalidates(rig, pull, condition):
    await rig.register(condition)
    pull.close()
    wake = await rig.wake()
    assert (wake.outcome, wake.evidence["reason"]) == ("invalidated", "closed")


@pytest.mark.parametrize("condition", ["closed", "reopened"])
async def test_a_close_and_reopen_between_two_reads_is_seen(rig, issue, condition):
    issue.close()
    issue.reopen()
    await rig.register(condition, on(issue))
    await rig.silence()
    issue.close()
    issue.reopen()
    assert "reopened" in (await rig.wake(SLOWLY)).summary


async def test_closed_holds_at_once_and_gives_the_reason(rig, issue):
    issue.close("not_planned")
    await rig.register("closed", on(issue))
    assert (await rig.wake(0)).summary == "acme/widgets#2 was closed as not planned"


async def test_a_merge_rules_out_reopening(rig, pull):
    await rig.register("reopened")
    pull.merge()
    assert (await rig.wake()).outcome == "invalidated"


async def test_a_deleted_issue_invalidates(rig, issue):
    await rig.register("closed", on(issue))
    issue.deleted = True
    assert (await rig.wake()).evidence["reason"] == "deleted"


async def test_a_transferred_issue_invalidates_with_its_new_address(rig, github, issue):
    await rig.register("closed", on(issue))
    issue.transfer(github.repo("acme/gadgets"))
    assert (await rig.wake()).evidence["url"] == "https://github.com/acme/gadgets/issues/1"
    with pytest.raises(RequestRefused, match="acme/gadgets/issues/1"):
        await rig.register("closed", on(issue))


async def test_a_review_is_one_that_someone_else_submits_later(rig, pull):
    draft = pull.review("alice", "PENDING")
    pull.comment_inline("alice", "Off by one.", review=draft)
    pull.review("maintainer", "APPROVED")
    await rig.register("review")
    pull.review("agent", "COMMENTED")
    await rig.silence()
    pull.submit(draft, "CHANGES_REQUESTED")
    wake = await rig.wake(SLOWLY)
    assert wake.verdict == "failure"
    assert [each["login"] for each in wake.evidence["reviews"]] == ["alice"]
    assert wake.evidence["comments"][0]["body"] == "Off by one."


async def test_approvals_count_once_each_from_writers_on_the_pinned_commit(rig, pull):
    pull.review("maintainer", "APPROVED")
    pull.push()
    for login in ("alice", "alice", "passer-by", None):
        pull.review(login, "APPROVED")
    await rig.register("approved", count=2)
    assert (await rig.silence()).split("; ") == [
        f"1 of 2 approvals of {pull.head.sha[:7]}",
        "maintainer approved another commit",
        "approvals that do not count: passer-by",
    ]
    pull.review("maintainer", "APPROVED")
    assert (await rig.wake(SLOWLY)).evidence["basis"] == "role"


@pytest.mark.parametrize(
    ("parameters", "reviews", "holds"),
    [
        ({}, ["alice APPROVED", "alice CHANGES_REQUESTED"], False),
        ({}, ["alice DISMISSED"], False),
        ({}, ["alice APPROVED", "maintainer CHANGES_REQUESTED"], False),
        ({}, ["alice CHANGES_REQUESTED", "alice APPROVED", "passer-by CHANGES_REQUESTED"], True),
        ({"role": "any"}, ["passer-by APPROVED"], True),
        ({"role": "maintain"}, ["alice APPROVED"], False),
        ({"role": "maintain"}, ["maintainer APPROVED"], True),
        ({"logins": ["@Alice", "bob"]}, ["alice APPROVED"], False),
        ({"logins": ["@Alice", "bob"], "count": 1}, ["alice APPROVED"], True),
    ],
)
async def test_whose_approval_counts(rig, host, pull, parameters, reviews, holds):
    for review in reviews:
        pull.review(*review.split())
    await rig.register("approved", **parameters)
    assert [wake.verdict for wake in host.turns] == ["success"] * holds


async def test_a_push_invalidates_the_wait_for_approval(rig, pull):
    await rig.register("approved")
    pull.push()
    pull.review("alice", "APPROVED")
    assert (await rig.wake()).evidence["reason"] == "superseded"


@pytest.mark.parametrize("glancing", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        lambda pull: pull.comment("alice", "Please rebase."),
        lambda pull: pull.comment_inline(
            "alice", "Please rebase.", pull.review("alice", "COMMENTED")
        ),
        lambda pull: pull.review("alice", "COMMENTED", "Please rebase."),
    ],
    ids=["comment", "inline", "review"],
)
async def test_only_a_new_word_from_a_maintainer_is_a_reply(
    rig, github, repo, pull, reply, glancing, monkeypatch
):
    monkeypatch.setattr(threads, "GLANCE_ABOVE", 0 if glancing else 50)
    repo.roles["helper[bot]"] = "write"
    github.back(3600, lambda: pull.comment("maintainer"))
    pull.comment("maintainer", "In the very second of the registration.")
    await rig.register("maintainer_reply")
    for old in pull.comments:
        pull.edit(old, "Edited.")
    for login in ("helper[bot]", "agent", "passer-by"):
        pull.comment(login)
    finished(pull.head.run(), ci="success")
    assert await rig.silence(70) == "no reply from a maintainer; others replied: passer-by"
    reply(pull)
    wake = await rig.wake(SLOWLY)
    assert [each["body"] for each in wake.evidence["replies"]] == ["Please rebase."]


async def test_a_reply_made_while_the_host_was_down_is_found(rig, clock, issue):
    await rig.register("maintainer_reply", on(issue), logins=["helper[bot]"])
    await rig.waits.close()
    issue.comment("helper[bot]")
    issue.close()
    clock.jump(3600)
    await rig.restart()
    assert (await rig.wake()).evidence["basis"] == "logins"


async def test_without_roles_the_association_is_used_and_misses_are_listed(rig, github, repo, pull):
    del repo.roles["agent"]
    repo.private_members.add("maintainer")
    github.tokens[TOKEN].sees_members = False
    with pytest.raises(RequestRefused, match="`logins`"):
        await rig.register("approved", role="admin")
    registered = await rig.register("maintainer_reply", timeout=30)
    assert "by association" in registered.notes[0]
    pull.comment("maintainer")
    assert (await rig.wake(30)).evidence["detail"]["unmatched"][0]["login"] == "maintainer"
    await rig.register("maintainer_reply")
    pull.comment("alice")
    assert "recognised by association" in (await rig.wake()).summary


async def test_a_deployment_is_pinned_and_its_history_is_read(rig, pull):
    pull.head.deploy("production", "failure")
    await rig.register("deployment", environment="Preview")
    assert "it has deployments to production" in await rig.silence()
    ours = pull.head.deploy("preview", "in_progress")
    assert "is in progress" in await rig.silence(60)
    ours.set("success")
    ours.set("inactive")
    pull.head.deploy("preview", "failure")
    wake = await rig.wake()
    assert (wake.verdict, wake.evidence["deploymentId"]) == ("success", ours.id)
    assert "no longer active" in wake.summary


async def test_a_merged_pull_request_is_deployed_as_its_merge_commit(rig, repo, pull):
    pull.merge()
    commit = repo.commits[pull.merge_sha]
    commit.deploy("production", "success")
    await rig.register("deployment", environment="production", fresh=True)
    await rig.silence()
    commit.deploy("production", "error")
    await advance(rig.waits, 30)
    assert (await rig.wake()).verdict == "failure"


@pytest.mark.parametrize(
    ("condition", "resource", "words"),
    [
        ("merged", {"repo": "acme/widgets", "number": 2}, "is an issue"),
        ("merged", {"repo": "acme/widgets", "number": 9}, "has no pull request or issue 9"),
        ("merged", {"repo": "acme/typo", "number": 1}, "hidden from the token from GH_TOKEN"),
        ("merged", {"repo": "acme/widgets"}, "give `url`, or `repo` with"),
        ("merged", {"repo": "acme/widgets", "sha": "abcdef0"}, "needs a pull request"),
        ("merged", {"url": "acme/widgets#1", "number": 2}, "disagree"),
        ("merged", {"url": "https://example.com/acme/widgets/pull/1"}, "not to example.com"),
        ("run_terminal", {"url": "acme/widgets#1"}, "`runId`"),
        ("required_ci", {"repo": "acme/widgets", "runId": 1}, "`run_terminal`"),
        ("required_ci", {"repo": "acme/widgets", "sha": "main"}, "not a branch"),
        ("required_ci", {"repo": "acme/widgets", "sha": "abcdef0"}, "Push it first"),
    ],
)
async def test_a_mistake_is_refused_with_its_remedy(rig, issue, condition, resource, words):
    with pytest.raises(RequestRefused, match=words):
        await rig.register(condition, resource)


async def test_a_deployment_that_has_started_again_has_no_result_yet(rig, pull):
    deployment = pull.head.deploy("qa", "success")
    deployment.set("in_progress")
    await rig.register("deployment", environment="qa")
    assert "is in progress" in await rig.silence()
    deployment.set("failure")
    assert (await rig.wake()).verdict == "failure"
