"""`wakeon ci`, `pr`, `issue` and `deployment`, in real git checkouts."""

import os
import subprocess

import click
import pytest

from tests.github.cases import finished
from tests.github.simulator.server import TOKEN, GitHub
from wakeon import RequestRefused
from wakeon.cli.commands._github import request


class Checkout:
    """A clone whose remotes have GitHub's addresses. Pushing updates git and the simulator."""

    def __init__(self, folder):
        self.folder = folder
        self.git("init", "--quiet", "--initial-branch=topic")

    def git(self, *arguments):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        done = subprocess.run(["git", *author, *arguments], cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self):
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")

    def mark_pushed(self, ref):
        self.git("update-ref", f"refs/remotes/{ref}", "HEAD")


@pytest.fixture
def checkout(terminal, monkeypatch):
    monkeypatch.chdir(terminal.cwd)
    monkeypatch.setenv("WAKEON_HOME", str(terminal.home.folder))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    checkout = Checkout(terminal.cwd)
    checkout.git("remote", "add", "origin", "git@github.com:acme/widgets.git")
    return checkout


async def register_ci(rig, target=None):
    return await rig.register("required_ci", request(target, None, "ci")["resource"])


async def test_a_forks_branch_finds_its_pull_request_upstream(rig, github, repo, checkout):
    checkout.git("remote", "set-url", "origin", "https://agent:secret@github.com/agent/widgets")
    fork, sha = github.repo("agent/widgets", parent=repo), checkout.commit()
    repo.pull(branch="topic")
    repo.pull(branch="topic", sha=sha, fork=fork)
    assert "secret" not in str(request(None, None, "ci"))
    assert (await register_ci(rig)).title == f"CI on acme/widgets#3 at {sha[:7]}"
    with pytest.raises(RequestRefused, match="did you mean acme/widgets#3"):
        await register_ci(rig, "3")


async def test_a_branch_pushed_under_another_name(rig, repo, checkout):
    repo.pull(branch="feature/x", sha=checkout.commit())
    checkout.mark_pushed("origin/feature/x")
    await rig.register("merged", request(None, None, "merged")["resource"])
    assert rig.registered.title == "merge of acme/widgets#2"


async def test_a_branch_with_no_pull_request_and_a_detached_head(rig, repo, checkout):
    repo.pull(branch="topic").merge()
    sha = repo.push("topic", checkout.commit()).sha
    assert (await register_ci(rig)).title == f"CI on acme/widgets@{sha[:7]}"
    assert (await register_ci(rig, "topic")).title == f"CI on acme/widgets@{sha[:7]}"
    with pytest.raises(RequestRefused, match="topic of acme/widgets has no open pull request"):
        await rig.register("merged", request(None, None, "merged")["resource"])
    checkout.git("switch", "--quiet", "--detach")
    assert (await register_ci(rig)).title == f"CI on acme/widgets@{sha[:7]}"


async def test_a_second_after_the_push(rig, github, repo, checkout):
    pull = repo.pull(branch="topic", sha=checkout.commit())
    finished(pull.head.run(), ci="success")
    sha = checkout.commit()

    def arrive_after_one_miss(request):
        if 422 in [response.status for _, response in github.exchanges]:
            pull.push(sha, lagging=True)

    github.before_request = arrive_after_one_miss
    await register_ci(rig)
    assert "does not show the push" in await rig.silence(4)


async def test_a_head_that_was_never_pushed(rig, repo, checkout):
    repo.pull(branch="topic", sha=checkout.commit())
    with pytest.raises(RequestRefused, match=f"{checkout.commit()} was never pushed"):
        await register_ci(rig)


def test_a_bare_number_belongs_to_upstream_or_to_ghs_default(checkout):
    checkout.git("remote", "add", "upstream", "https://github.com/big/widgets.git")
    assert request("12", None, "merged")["resource"]["repo"] == "https://github.com/big/widgets"
    checkout.git("config", "remote.origin.gh-resolved", "base")
    assert request("#12", None, "merged")["resource"]["repo"] == "https://github.com/acme/widgets"
    assert request("12", "a/b", "merged")["resource"] == {"repo": "a/b", "number": 12}


def test_a_name_means_what_it_means_in_the_checkout(checkout):
    checkout.git("remote", "add", "upstream", "https://github.com/big/widgets.git")
    fork, upstream = "https://github.com/acme/widgets", "https://github.com/big/widgets"
    earlier = checkout.commit()
    checkout.git("tag", "v1.0")
    checkout.commit()
    checkout.mark_pushed("upstream/main")
    for target, resource in {
        "HEAD~1": {"repo": upstream, "sha": earlier},
        "v1.0": {"repo": upstream, "sha": earlier},
        "topic": {"repo": fork, "branch": "topic"},
        "upstream/main": {"repo": upstream, "branch": "main"},
        "theirs": {"repo": upstream, "branch": "theirs"},
    }.items():
        assert request(target, None, "ci")["resource"] == resource


def test_a_url_picks_the_connection_to_its_host(checkout, terminal):
    terminal.configure('[connections.work]\nsource="github"\napi_url="https://git.corp/api/v3"')
    assert request("https://git.corp/a/b/pull/1", None, "merged")["connection"] == "work"
    assert request("https://github.com/a/b/pull/1", None, "merged")["connection"] == "github"


def test_mistakes_name_their_cause(checkout, monkeypatch, tmp_path):
    with pytest.raises(click.UsageError, match="no commit yet"):
        request(None, None, "ci")
    with pytest.raises(click.UsageError, match="names no pull request"):
        request("https://github.com/acme/widgets", None, "merged")
    with pytest.raises(click.UsageError, match="--count goes only with approved"):
        request("12", None, "merged", count=2)
    checkout.git("remote", "set-url", "origin", "/srv/git/widgets.git")
    with pytest.raises(click.UsageError, match="not on GitHub"):
        request("12", None, "merged")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(click.UsageError, match="not in a git checkout"):
        request("12", None, "merged")


def test_the_commands_against_a_daemon_that_started_with_no_token(terminal, checkout):
    with GitHub() as github:
        terminal.configure(
            f'[polling]\nbase_seconds = 0.1\n[connections.github]\napi_url = "{github.url}"'
        )
        terminal.json("status")
        terminal.env["GH_TOKEN"] = TOKEN
        repo = github.repo("acme/widgets", private=True)
        repo.protect("test")
        pull = repo.pull(branch="topic", sha=checkout.commit())
        job = pull.head.run().job("test", log="KeyError: 'name'\n1 failed")

        waiting = terminal.start("ci")
        assert any("waiting for test" in line for line in waiting.stderr)
        job.set("failure")
        output, _ = waiting.communicate()
        assert waiting.returncode == 1
        assert "CI failed on acme/widgets#1" in output
        assert "KeyError: 'name'" in output

        reply = terminal.detach("issue", "acme/widgets#1", "reply", "--from", "@alice,bob")
        pull.comment("bob")
        assert terminal.json("attach", reply)["summary"] == "bob replied on acme/widgets#1"
        pull.head.deploy("preview", "success")
        assert terminal.run("deployment", "preview").returncode == 0
        pull.close()
        assert terminal.run("pr", "merged", "1").returncode == 3
