"""Answers recorded from live GitHub, and its documented examples, are read rightly."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from wakeon.adapters.github import payloads as p
from wakeon.adapters.github.checks import State, judge
from wakeon.adapters.github.requirements import Requirement, Requirements
from wakeon.adapters.github.results import Snapshot
from wakeon.adapters.github.webhooks import keys_concerned

DATA = Path(__file__).parents[3] / "shared" / "data" / "github"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the recorded payloads are not here")

SHAPES = {
    "rest/repos.get.*": p.Repository,
    "rest/repos.get-branch.json": p.Branch,
    "recorded/branch.*": p.Branch,
    "rest/repos.get-status-checks-protection.json": p.ClassicRequirements,
    "rest/repos.get-branch-rules.json": list[p.Rule],
    "recorded/rules-*": list[p.Rule],
    "rest/checks.list-for-*": p.Listing[p.Check],
    "rest/checks.get.json": p.Check,
    "recorded/check-runs.*": p.Listing[p.Check],
    "rest/repos.get-combined-*": p.Listing[p.Status],
    "rest/repos.list-commit-statuses-*": list[p.Status],
    "rest/actions.list-workflow-runs-*": p.Listing[p.Run],
    "rest/actions.get-workflow-run*": p.Run,
    "recorded/run.[cfis]*": p.Run | p.Listing[p.Run],
    "rest/actions.list-jobs-*": p.Listing[p.Job],
    "recorded/run.jobs.json": p.Listing[p.Job],
    "rest/pulls.get.json": p.Pull,
    "recorded/pull.*": p.Pull,
    "rest/pulls.list-reviews.json": list[p.Review],
    "recorded/reviews.*": list[p.Review],
    "recorded/review.*": p.Review,
    "*/*comments.json": list[p.Comment],
    "rest/issues.list-events.json": list[p.Event],
    "rest/repos.get-collaborator-*": p.Permission,
    "recorded/permission.maintain.json": p.Permission,
    "rest/repos.list-deployments.json": list[p.Deployment],
    "rest/repos.get-deployment.json": p.Deployment,
    "*/*deployment-statuses.json": list[p.DeploymentStatus],
}


def load(path, shape):
    data = json.loads((DATA / path).read_text())
    body = data["body"] if isinstance(data, dict) and "headers" in data else data
    return TypeAdapter(shape).validate_json(json.dumps(body))


@pytest.mark.parametrize("pattern", SHAPES)
def test_it_parses(pattern):
    parsed = [load(path, SHAPES[pattern]) for path in DATA.glob(pattern)]
    assert parsed and all(parsed)


def test_listed_issues_parse():
    exchanges = load("recorded/octokit.paginate-issues.json", list)
    assert not p.Issue.model_validate(exchanges[0]["body"][0]).closed


@pytest.mark.parametrize(
    ("name", "state"),
    [("fork-awaiting-approval", State.PENDING), ("startup-failure", State.FAILED)],
)
def test_recorded_runs_are_judged_rightly(name, state):
    runs = load(f"recorded/run.{name}.json", p.Listing[p.Run]).items
    assert judge(Snapshot(tuple(runs)), Requirements("everything")).state is state


def test_a_closed_pull_request_with_a_merge_commit_is_not_merged():
    pull = load("recorded/pull.closed-unmerged.json", p.Pull)
    assert pull.closed and pull.merge_commit_sha and pull.merged_at is None


def test_the_required_set_unites_a_recorded_protection_and_an_exported_ruleset():
    classic = load("recorded/branch-protection.app-ids.json", dict)
    rules = [p.Rule(**rule) for rule in load("rulesets/export.demo.json", dict)["rules"]]
    found = Requirements.of_branch(p.Branch(name="main", protection=classic), rules).checks
    bound = classic["required_status_checks"]["checks"]
    assert {Requirement(each["context"], each["app_id"]) for each in bound} < set(found)


def test_every_webhook_about_a_commit_run_or_thread_is_routed():
    unrelated = ("ping", "repository", "branch_protection_rule", "merge_group")
    paths = [path for path in DATA.glob("webhooks/*") if not path.name.startswith(unrelated)]
    assert paths
    for path in paths:
        payload = json.loads(path.read_text())
        event = path.name.partition(".")[0]
        thread = payload.get("pull_request") or payload.get("issue")
        about = payload.get("deployment") or payload.get(event) or payload
        subject = (
            f"thread/{thread['number']}"
            if thread
            else f"ci/{about.get('head_sha') or about['sha']}"
        )
        key = f"{payload['repository']['id']}/{subject}"
        assert list(keys_concerned(payload, [key, f"1{key}", f"{key}0"])) == [key], path.name
