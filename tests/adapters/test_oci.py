"""Names, and the token handshake, scripted from the distribution specification."""

import hashlib
import json

import pytest

from tests.adapters.loopback import Answer
from tests.adapters.scripted_server import (
    AGENT,
    PERSON,
    USELESS,
    ScriptedServer,
    expect_lost_access,
    expect_only_errors,
    first_look,
    look,
    request,
)
from wakeon import BadSettings, RequestRefused
from wakeon.adapters.oci.logins import docker_login
from wakeon.adapters.oci.reference import parse_reference
from wakeon.adapters.tokens import basic
from wakeon.testing import AdapterContract, Scenario

DIGEST = "sha256:" + "a" * 64
MANIFEST = "/v2/shop/web/manifests/1.0"
TYPE = {"content-type": "application/vnd.oci.image.index.v1+json"}
PUSHED = Answer(headers={**TYPE, "docker-content-digest": DIGEST})
WAIT = request("oci", {"image": "shop/web:1.0"})
ENVIRON = {"SECRET": "hush-hush", "DOCKER_CONFIG": "/absent"}


@pytest.fixture
async def server():
    async with ScriptedServer() as registry:
        registry.script("/v2/", Answer({}))
        yield registry


@pytest.fixture
def settings(server):
    login = {"username": "reader", "password_env": "SECRET"}
    return {
        "connections": {"oci": {"registry_url": server.url, "repositories": ["shop/*"], **login}}
    }


@pytest.fixture
async def waits(system, settings):
    async with system(settings=settings, environ=ENVIRON) as opened:
        yield opened


def demand_tokens(registry, service):
    """Returns the tokens that the registry accepts."""
    valid = []
    realm = f'realm="{service.url}/token",service="a,b",scope="repository:shop/web:pull,push"'
    challenge = Answer(status=401, headers={"www-authenticate": f"Bearer {realm}"})

    def issue(asked):
        if asked.headers.get("authorization") != basic("reader", "hush-hush"):
            return Answer(status=401)
        assert dict(asked.url.params) == {"service": "a,b", "scope": "repository:shop/web:pull"}
        valid.append(f"Bearer token-{len(service.requests)}")
        return Answer({"access_token": valid[-1].split()[1], "expires_in": 300})

    def guard(asked):
        if asked.url.path == "/token":
            return issue(asked)
        if asked.headers.get("authorization") in valid:
            return registry.routes.get(asked.url.path, Answer(status=404))
        return challenge

    service.script("/token", issue)
    registry.fail(guard)
    return valid


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, server, settings):
        demand_tokens(server, server)
        return Scenario(
            WAIT,
            lambda: server.script(MANIFEST, PUSHED),
            break_reads=lambda: server.script(MANIFEST, Answer(status=500)),
            repair_reads=lambda: server.script(MANIFEST, Answer(status=404)),
            secrets=["hush-hush", "Bearer token"],
            settings=settings,
            options={"environ": ENVIRON},
        )


async def test_a_useless_answer_is_no_image(server, waits):
    registered = await waits.register(WAIT, AGENT)
    page = Answer(b"<html>Sign in</html>")
    await expect_only_errors(
        waits,
        registered,
        server,
        [*USELESS.values(), page, Answer(headers={**TYPE, "docker-content-digest": "x"})],
    )


async def test_a_token_is_reused_until_rejected_and_no_poll_counts_as_a_pull(server, waits):
    valid = demand_tokens(server, server)
    registered = await waits.register(WAIT, AGENT)
    await look(waits, registered, 100)
    assert len(valid) == 1
    valid.clear()
    server.script(MANIFEST, PUSHED)
    assert (await look(waits, registered, 100)).wake.evidence["digest"] == DIGEST
    assert {each.method for each in server.requests if each.url.path == MANIFEST} == {"HEAD"}


@pytest.mark.parametrize("trusted", [True, False])
async def test_another_origin_gets_the_password_only_if_named(server, system, settings, trusted):
    async with ScriptedServer() as service:
        demand_tokens(server, service)
        server.script(MANIFEST, PUSHED)
        if trusted:
            settings["connections"]["oci"]["token_url"] = service.url
        async with system(settings=settings, environ=ENVIRON) as waits:
            view = await first_look(waits, WAIT)
    assert (view.status, bool(service.requests)) == (
        ("satisfied", True) if trusted else ("active", False)
    )


async def test_a_denied_repository_may_be_one_that_is_not_pushed_yet(server, waits):
    demand_tokens(server, server)
    server.script(MANIFEST, Answer(status=403))
    registered = await waits.register(WAIT, AGENT)
    assert "missing or private" in (await look(waits, registered, 1_800)).error
    server.script(MANIFEST, Answer(status=404))
    assert (await look(waits, registered, 300)).error is None
    server.script(MANIFEST, Answer(status=403))
    assert (await look(waits, registered, 1_800)).wake.outcome == "failed"


async def test_an_old_registry_without_the_digest_header_is_hashed(server, waits):
    server.script(MANIFEST, Answer(b"{}", headers=TYPE))
    evidence = (await first_look(waits, WAIT)).wake.evidence
    assert evidence["digest"] == f"sha256:{hashlib.sha256(b'{}').hexdigest()}"


async def test_only_a_person_may_name_another_registry_and_it_gets_no_credential(waits):
    async with ScriptedServer() as other:
        other.fail(Answer(status=401, headers={"www-authenticate": 'Basic realm="other"'}))
        elsewhere = request("oci", {"image": f"{other.host}/shop/web:1.0"})
        with pytest.raises(RequestRefused, match="agent cannot name the registry"):
            await waits.register(elsewhere, AGENT)
        with pytest.raises(RequestRefused, match="`repositories`"):
            await waits.register(request("oci", {"image": "payroll:1"}), AGENT)
        assert other.requests == []
        assert "denied access" in (await first_look(waits, elsewhere, PERSON)).error
    assert not any("authorization" in each.headers for each in other.requests)


async def test_there_is_no_default_registry_and_a_web_site_is_none(server, system):
    server.script("/v2/", Answer(status=302, headers={"location": "/"}))
    async with system(environ={}) as waits:
        for image, cause in [("nginx", "names no registry"), (f"{server.host}/a", "registry API")]:
            with pytest.raises(RequestRefused, match=cause):
                await waits.register(request("oci", {"image": image}), PERSON)


@pytest.mark.parametrize(
    "entry", [{"auth": "YTpi"}, {"auth": None, "username": "a", "password": "b"}], ids=str
)
async def test_a_login_as_programs_save_it(tmp_path, entry):
    config = {"auths": {"https://Reg.test/v1/": entry}, "credsStore": None}
    (tmp_path / "config.json").write_text(json.dumps(config), "utf-8-sig")
    environ = {"DOCKER_CONFIG": str(tmp_path)}
    assert await docker_login("reg.test", environ) == basic("a", "b")
    assert await docker_login("reg.test.example", environ) is None


async def test_a_password_needs_its_registry(system):
    with pytest.raises(BadSettings, match="registry_url"):
        async with system(
            settings={"connections": {"oci": {"username": "a", "password_env": "B"}}}
        ):
            pass


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("web", (None, "web", "latest", None)),
        ("web:5000", (None, "web", "5000", None)),
        ("localhost:5000/a/b__c:V1", ("localhost:5000", "a/b__c", "V1", None)),
        (f"oci://Reg.test/a@{DIGEST}", ("reg.test", "a", None, DIGEST)),
        (f"[::1]:5000/a:1@{DIGEST}", ("[::1]:5000", "a", "1", DIGEST)),
    ],
)
def test_a_name_is_read_as_docker_reads_it(image, expected):
    assert parse_reference(image) == parse_reference(str(parse_reference(image))) == expected


@pytest.mark.parametrize(
    "image", ["Web", "a:", "a:1.*", "a@sha256:1", "a/../b", "https://reg.test/a", "u:p@reg.test/a"]
)
def test_a_bad_name_is_refused(image):
    with pytest.raises(ValueError):
        parse_reference(image)


@pytest.mark.parametrize(
    "change", [{"repositories": "docs/*"}, {"registry_url": "{}/moved"}], ids=str
)
async def test_an_agent_loses_what_its_connection_no_longer_allows(
    server, system, settings, change
):
    def make_true():
        server.script(MANIFEST, PUSHED)

    change = {name: value.format(server.url) for name, value in change.items()}
    await expect_lost_access(system, settings, WAIT, change, make_true, environ=ENVIRON)
