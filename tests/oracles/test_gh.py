"""The real `gh` takes the simulator for GitHub."""

import json

import pytest

from tests.oracles.tools import start_gh


@pytest.fixture
def gh(github, tmp_path):
    def run(*arguments):
        with start_gh(github, tmp_path, *arguments) as process:
            output, _ = process.communicate(timeout=60)
        return process.returncode, output

    return run


@pytest.fixture
def run(github):
    repo = github.repo("acme/widgets")
    repo.protect("build")
    return repo.pull().head.run()


@pytest.mark.parametrize(("state", "code"), [("success", 0), ("failure", 1), ("queued", 8)])
def test_gh_reads_required_checks(gh, run, state, code):
    run.job("build", state)
    run.job("optional", "failure")
    status, output = gh("pr", "checks", 1, "--required", "-R", "acme/widgets")
    assert status == code, output
    assert "build" in output
    assert "optional" not in output


def test_gh_pages_through_checks(gh, run):
    for number in range(130):
        run.job(f"shard {number}", "success")
    run.commit.status("legacy", "pending")
    _, output = gh("pr", "checks", 1, "--json", "name", "-R", "acme/widgets")
    assert len(json.loads(output)) == 131


def test_gh_watches_a_run_to_its_end(github, gh, run):
    job = run.job("build")

    def finish_after_the_first_look(request):
        if github.requests("/annotations"):
            job.set("failure")
            run.finish()

    github.before_request = finish_after_the_first_look
    status, output = gh("run", "watch", run.id, "--exit-status", "-i", 1, "-R", "acme/widgets")
    assert status == 1
    assert "Run build" in output


def test_gh_follows_rest_pagination(github, gh):
    issue = github.repo("acme/widgets").issue()
    expected = [issue.comment("maintainer").id for _ in range(230)]
    _, output = gh("api", "--paginate", "repos/acme/widgets/issues/1/comments", "--jq", ".[].id")
    assert [int(line) for line in output.split()] == expected


def test_gh_recognises_the_rate_limit(github, gh, run):
    github.limits.charge("agent", "graphql", 5000)
    status, output = gh("pr", "checks", 1, "-R", "acme/widgets")
    assert status == 1
    assert "rate limit" in output
