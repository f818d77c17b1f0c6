"""Tokens, hosts, lost access and renames."""

import math

import pytest

from tests.github.cases import Stage, finished
from tests.github.rig import PULL_URL, Rig
from tests.github.simulator.server import TOKEN, GitHub
from wakeon import BadSettings, RequestRefused
from wakeon.adapters.contract import Context
from wakeon.adapters.github import ci
from wakeon.adapters.github.connection import GitHubConnection
from wakeon.adapters.github.tokens import Tokens
from wakeon.testing import AdapterContract, Scenario


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, github, clock, repo, pull, environ):
        repo.protect("ci")
        job = pull.head.run().job("ci")
        return Scenario(
            {
                "source": "github",
                "resource": {"url": PULL_URL},
                "condition": {"type": "required_ci"},
            },
            make_true=lambda: job.set("success"),
            break_reads=lambda: github.fail(403, f"Refused {TOKEN}", times=math.inf),
            repair_reads=github.heal,
            secrets=[TOKEN],
            settings={"connections": {"github": {"api_url": github.url}}},
            options={"environ": environ},
            clock=clock,
        )


def tokens(environ, **settings):
    context = Context(
        "github", GitHubConnection(**settings), None, environ, None, float, *[None] * 3
    )
    return Tokens(context)


@pytest.fixture
def gh_on_path(tmp_path):
    program = tmp_path / "gh"
    program.write_text(
        '#!/bin/sh\n[ "$1 $2 $3" = "auth token --hostname" ] && '
        'echo "gh for $4$GH_TOKEN$GITHUB_TOKEN$GH_ENTERPRISE_TOKEN"\n'
    )
    program.chmod(0o755)
    return {"PATH": str(tmp_path)}


async def test_the_order_in_which_a_token_is_looked_for(gh_on_path):
    environ = gh_on_path | {"MINE": " mine\r\n", "GH_TOKEN": "gh", "GITHUB_TOKEN": "github"}
    found = tokens(environ, token_env="MINE")
    for name, token in (("MINE", "mine"), ("GH_TOKEN", "gh"), ("GITHUB_TOKEN", "github")):
        assert await found.current() == token
        environ[name] = ""
    assert await found.current() == "gh for github.com"


async def test_the_token_for_github_com_is_not_sent_to_another_server(gh_on_path):
    environ = gh_on_path | {"GH_TOKEN": "public"}
    found = tokens(environ, api_url="https://git.corp.example/api/v3")
    assert await found.current() == "gh for git.corp.example"
    environ["GH_ENTERPRISE_TOKEN"] = "corporate"
    assert await found.current() == "corporate"


CORP, RESIDENT = "https://git.corp.example/api/v3", "https://api.corp.ghe.com"


@pytest.mark.parametrize(
    ("environ", "owner"),
    [
        ({"GH_TOKEN": "secret"}, "https://api.github.com"),
        ({"GH_TOKEN": "secret", "GITHUB_API_URL": CORP}, "https://api.github.com"),
        ({"GH_TOKEN": "secret", "GH_HOST": "corp.ghe.com"}, RESIDENT),
        ({"GITHUB_TOKEN": "secret", "GITHUB_API_URL": CORP}, CORP),
        ({"GITHUB_TOKEN": "secret", "GITHUB_API_URL": RESIDENT}, RESIDENT),
        ({"GH_ENTERPRISE_TOKEN": "secret", "GH_HOST": "git.corp.example"}, CORP),
    ],
)
async def test_each_variable_belongs_to_one_host(gh_on_path, environ, owner):
    for url in ("https://api.github.com", CORP, RESIDENT, "https://git.other.example/api/v3"):
        token = await tokens(gh_on_path | environ, api_url=url).current()
        assert ("secret" in token) == (url == owner), url


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"api_url": "http://git.corp.example/api/v3"}, "https://HOST/api/v3"),
        ({"api_url": "https://github.com"}, "https://api.github.com"),
        ({"token_env": "ghp_secret"}, "name of an environment variable"),
        ({"webhook_port": 8000}, "webhook_secret_env"),
    ],
)
async def test_unsafe_settings_are_refused(system, table, words):
    with pytest.raises(BadSettings, match=words) as refusal:
        async with system(settings={"connections": {"github": table}}):
            pass
    assert "ghp_secret" not in str(refusal.value)


async def test_a_rejected_token_is_not_tried_again_and_its_replacement_is(rig, github, pull):
    await rig.register("merged")
    del github.tokens[TOKEN]
    await rig.silence(200)
    assert [response.status for _, response in github.exchanges].count(401) == 1
    assert "GH_TOKEN as wrong or expired" in (await rig.view()).error
    rig.environ["GH_TOKEN"] = github.token("ghp_replacement").value
    pull.merge()
    assert (await rig.wake(within=300)).verdict == "success"


async def test_lost_access_fails_once_after_a_grace_period(rig, repo):
    await rig.register("merged")
    repo.private, repo.roles = True, {}
    await rig.silence(590)
    wake = await rig.wake(within=600)
    assert wake.outcome == "failed"
    assert "hidden from the token" in wake.summary


@pytest.mark.parametrize(
    "fault",
    [{"status": 503}, {"status": None}, {"status": 200, "body": b"<html>Sign in to Wi-Fi</html>"}],
)
async def test_an_hour_of_outage_is_no_result(rig, github, pull, fault):
    await rig.register("merged")
    github.fail(**fault, times=math.inf)
    await rig.silence(3600)
    github.heal()
    pull.merge()
    assert (await rig.wake(within=300)).verdict == "success"


async def test_one_server_error_does_not_spoil_a_registration(rig, github):
    github.fail(502)
    assert (await rig.register("merged")).status == "active"


@pytest.mark.parametrize(
    ("traits", "words"),
    [
        ({"needs_sso": True}, "single sign-on"),
        ({"denied": {"actions"}}, "grant it actions=read"),
        ({"denied": {"statuses"}}, "grant it statuses=read"),
        ({"denied": {"pull_requests"}}, "grant it pull_requests=read"),
    ],
)
async def test_a_missing_permission_is_refused_with_the_remedy(rig, github, traits, words):
    github.token(TOKEN, **traits)
    with pytest.raises(RequestRefused, match=words):
        await rig.register("required_ci")


async def test_a_private_repository_asks_for_a_token(rig, repo):
    repo.private = True
    rig.environ.clear()
    with pytest.raises(RequestRefused, match="set GH_TOKEN or run `gh auth login`"):
        await rig.register("merged")


async def test_an_app_hears_the_maintainer_who_opened_the_issue(rig, github, repo):
    github.token(TOKEN, installation=True)
    issue = repo.issue(author="maintainer")
    await rig.register("maintainer_reply", {"repo": "acme/widgets", "number": issue.number})
    issue.comment("helper[bot]")
    await rig.silence()
    issue.comment("maintainer")
    assert "maintainer replied" in (await rig.wake(within=300)).summary


async def test_a_renamed_repository_is_followed_and_then_addressed_directly(
    rig, github, repo, pull
):
    await rig.register("merged")
    repo.rename("acme/gizmos")
    await rig.silence(120)
    assert [response.status for _, response in github.exchanges].count(301) == 2
    pull.merge()
    assert (await rig.wake(within=300)).verdict == "success"


async def test_a_repository_that_takes_over_the_name_is_not_mistaken_for_it(
    rig, github, repo, pull
):
    await rig.register("merged")
    repo.rename("acme/gizmos")
    github.repo("acme/widgets").pull().merge()
    await rig.silence(120)
    pull.close()
    assert (await rig.wake(within=300)).outcome == "invalidated"


async def test_a_link_to_another_origin_is_not_followed(rig, github, pull):
    await rig.register("merged")
    elsewhere = {"link": f'<{github.storage_url}/logs/1>; rel="next"'}
    github.fail(200, path="/events", body=[], headers=elsewhere)
    await rig.silence()
    assert "another origin" in (await rig.view()).error
    assert github.storage_requests == []


async def test_enterprise_server(system, host, clock, environ, monkeypatch):
    monkeypatch.setattr(ci, "GLANCE_ABOVE", 0)
    with GitHub(clock.now, enterprise=True) as github:
        stage = Stage(github)
        stage.repo.protect("ci")
        async with Rig(system, host, github, environ) as rig:
            await rig.register("required_ci", {"url": f"{github.origin}/acme/widgets/pull/1"})
            finished(stage.commit.run(), ci="success")
            assert (await rig.wake()).verdict == "success"
            assert all(q.remaining == q.limit for q in (await rig.waits.status()).quotas)
        assert github.requests("^/api/graphql$")
