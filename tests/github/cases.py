"""Twenty-five ways in which watchers of GitHub go wrong, as timelines on the simulator.

Each is a generator. The wait is registered at its first `yield`, and time passes at every `yield`.
The right answer comes only after the last step. The tests and the benchmark share these.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.github.simulator.server import TOKEN

VERCEL = 8329
CASES = []


@dataclass(frozen=True)
class Case:
    number: str
    title: str
    timeline: Callable
    # A verdict, or else an outcome.
    answer: str
    says: tuple
    condition: dict = field(default_factory=dict)


class Stage:
    """A repository with one open pull request."""

    def __init__(self, github):
        self.github = github
        self.repo = github.repo("acme/widgets")
        self.repo.roles |= {"alice": "write", "maintainer": "maintain"}
        self.pull = self.repo.pull()

    @property
    def commit(self):
        return self.pull.head


def case(number, title, answer, *says, **condition):
    def add(timeline):
        wanted = {"type": "required_ci"} | condition
        CASES.append(Case(str(number), title, timeline, answer, says, wanted))

    return add


def answer_of(wake):
    return wake.verdict if wake.outcome == "satisfied" else wake.outcome


def finished(run, **jobs):
    for name, state in jobs.items():
        run.job(name, state)
    run.finish()
    return run


@case(1, "A required check never reports", "expired", "legacy was never reported")
def _(s):
    s.repo.protect("build", "legacy")
    yield
    finished(s.commit.run(), build="success")


@case(2, "A dependent job has no check run yet", "failure", "test (failure)")
def _(s):
    s.repo.protect("build", "test")
    run = s.commit.run()
    build = run.job("build")
    yield
    build.set("success")
    yield
    test = run.job("test", "queued")
    yield
    test.set("failure")
    run.finish()


@case(3, "Only an unrelated workflow has reported", "success")
def _(s):
    s.repo.protect("ci")
    first = s.commit.run()
    yield
    second = s.commit.run(state="queued")
    first.set("cancelled")
    finished(s.commit.run("Release"), publish="skipped", notes="success")
    yield
    finished(second, ci="success")


@case(4, "One name, two live runs", "failure", "build (failure)")
def _(s):
    s.repo.protect("build")
    build = s.commit.run(event="pull_request").job("build")
    finished(s.commit.run(event="push"), build="success")
    yield
    build.set("failure")


@case(5, "A re-run hides the failed check for a moment", "failure", "e2e (failure)")
def _(s):
    s.repo.protect("lint", "e2e")
    run = finished(s.commit.run(), lint="success", e2e="failure")
    run.rerun(hiding=["e2e"])
    yield
    e2e = run.job("e2e")
    yield
    e2e.set("failure")
    run.finish()


@case(6, "New head, previous commit's checks", "failure", "ci (failure)")
def _(s):
    s.repo.protect("ci")
    previous = finished(s.commit.run(), ci="success").commit
    s.pull.push()
    s.pull.last_listed = previous
    yield
    s.pull.last_listed = s.commit
    yield
    ci = s.commit.run().job("ci")
    yield
    ci.set("failure")


@case(7, "Fork workflows await approval", "success")
def _(s):
    s.repo.protect("ci")
    finished(s.commit.run("Labels", "pull_request_target"), labeler="success")
    run = s.commit.run(state="action_required")
    yield "awaiting approval"
    run.rerun()
    ci = run.job("ci")
    yield
    ci.set("success")
    run.finish()


@case(8, "A conflicting PR gets no CI", "invalidated", "merge conflict", "ci was never reported")
def _(s):
    s.repo.protect("ci")
    s.pull.mergeable = None
    yield
    s.pull.mergeable = False
    finished(s.commit.run("CodeQL", "push"), codeql="success")


@case(9, "The token cannot read checks", "failure", "ci (failure)", "cannot read check runs")
def _(s):
    s.repo.private = True
    s.repo.protect("ci")
    s.github.tokens[TOKEN].denied = {"checks"}
    ci = s.commit.run().job("ci")
    yield
    ci.set("failure")


@case("10a", "A required job is skipped by its `if`", "success", "skipped")
def _(s):
    s.repo.protect("gate")
    gate = s.commit.run().job("gate", "queued")
    yield
    gate.set("skipped")


@case("10b", "A gate is skipped after a failure", "success", "passed: gate", "failed: build")
def _(s):
    s.repo.protect("gate")
    run = s.commit.run()
    build = run.job("build")
    yield
    build.set("failure")
    finished(run, gate="skipped")


@case(11, "An old failure in another check suite", "success")
def _(s):
    s.repo.protect("title")
    s.github.back(60, lambda: finished(s.commit.run("Title"), title="failure"))
    title = s.commit.run("Title").job("title")
    yield
    title.set("success")


@case(12, "The cancelled run holds the highest check id", "success")
def _(s):
    s.repo.protect("system")
    first, second = s.commit.run(), s.commit.run()
    second.job("build")
    first.job("system", "cancelled")
    first.set("cancelled")
    yield
    second.job("system", "success")


@case(13, "Yesterday's result answers today's wait", "success", fresh=True)
def _(s):
    s.repo.protect("deploy")
    s.github.back(86_400, lambda: finished(s.commit.run("Deploy"), deploy="failure"))
    yield
    deploy = s.commit.run("Deploy").job("deploy", "queued")
    yield
    deploy.set("success")


@case(14, "An optional check is cancelled", "success")
def _(s):
    s.repo.protect("flake", "meta")
    run = s.commit.run()
    jobs = run.job("flake"), run.job("meta")
    finished(s.commit.run("Approve"), approve="cancelled")
    yield
    for job in jobs:
        job.set("success")


@case(15, "A server error", "success")
def _(s):
    s.repo.protect("ci")
    ci = s.commit.run().job("ci")
    yield
    s.github.fail(502, times=math.inf)
    yield
    s.github.heal()
    yield
    ci.set("success")


def _ends_as(s, conclusion):
    s.repo.protect("ci")
    ci = s.commit.run().job("ci")
    yield
    ci.set(conclusion)
    ci.suite.set(conclusion)


@case("16a", "A required check is cancelled", "failure", "ci (cancelled)")
def _(s):
    yield from _ends_as(s, "cancelled")


@case("16b", "A required check goes stale", "failure", "ci (stale)")
def _(s):
    yield from _ends_as(s, "stale")


def _among_many(s, others, conclusion):
    s.repo.protect("ci")
    run = s.commit.run()
    ci = run.job("ci")
    for number in range(others):
        run.job(f"shard {number}", "success")
    yield
    ci.set(conclusion)


@case("17a", "The required check is beyond the first 30", "success")
def _(s):
    yield from _among_many(s, 39, "success")


@case("17b", "A failure on the last of several pages", "failure", "ci (failure)")
def _(s):
    yield from _among_many(s, 105, "failure")


@case(18, "An empty suite stays queued", "success")
def _(s):
    s.repo.protect("ci")
    s.commit.suite(VERCEL)
    s.commit.run("Idle", state="queued")
    ci = s.commit.run().job("ci")
    yield
    ci.set("success")


@case("19a", "An App-bound check is met by a status", "success", "could not be confirmed")
def _(s):
    s.repo.ruleset(("Vercel", VERCEL))
    s.commit.status("Vercel", "pending")
    yield
    s.commit.status("Vercel", "success")


@case("19b", "The required name comes from another App", "expired", "must come from App 8329")
def _(s):
    s.repo.ruleset(("Vercel", VERCEL))
    impostor = s.commit.suite(1).check("Vercel")
    yield
    impostor.set("success")


@case(20, "Only a ruleset names the check", "success", "1 required check")
def _(s):
    s.repo.ruleset("ci")
    run = s.commit.run()
    ci, _ = run.job("ci"), run.job("optional")
    yield
    ci.set("success")


@case(21, "Ejected from the merge queue", "invalidated", "merge queue", type="merged")
def _(s):
    s.pull.enqueue()
    yield "in the merge queue"
    s.pull.dequeue()


@case(22, "A comment follows an approval", "success", "alice", type="approved")
def _(s):
    yield
    s.pull.review("alice", "APPROVED")
    s.pull.review("alice", "COMMENTED", "One more thought.")


@case(23, "A 304 on page 1 hides a reply", "neutral", "maintainer", type="maintainer_reply")
def _(s):
    for _ in range(100):
        s.pull.comment("agent")
    yield
    s.pull.comment("maintainer")


@case(24, "A maintainer looks like a contributor", "neutral", "by role", type="maintainer_reply")
def _(s):
    s.repo.private_members.add("maintainer")
    s.github.tokens[TOKEN].sees_members = False
    yield
    s.pull.comment("maintainer")


@case(25, "No deployment is made", "expired", "was created", type="deployment", environment="qa")
def _(s):
    s.commit.deploy("qa", "success")
    s.pull.push()
    yield
