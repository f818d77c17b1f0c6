"""Answers of AWS that SeaweedFS does not give, scripted from the S3 API reference."""

import re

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
from wakeon import RequestRefused, WakeonError
from wakeon.adapters.s3 import aws
from wakeon.adapters.s3.location import parse_location
from wakeon.testing import AdapterContract, Scenario, advance

WAIT = request("s3", {"url": "s3://builds/out/_SUCCESS"})
OBJECT = "/builds/out/_SUCCESS"
ENVIRON = {
    "KEY": "reader",
    "SECRET": "hush-hush",
    "AWS_CONFIG_FILE": "/absent",
    "AWS_SHARED_CREDENTIALS_FILE": "/absent",
}


def stored(modified="Mon, 01 Jun 2026 10:00:00 GMT"):
    return Answer(headers={"etag": '"d41d8"', "last-modified": modified})


def error(status, code, **headers):
    return Answer(f"<Error><Code>{code}</Code></Error>".encode(), status, headers)


@pytest.fixture
async def server():
    async with ScriptedServer() as s3:
        s3.script("/builds", Answer(b"<ListBucketResult></ListBucketResult>"))
        yield s3


@pytest.fixture
def settings(server):
    keys = {"access_key_env": "KEY", "secret_key_env": "SECRET"}
    return {"connections": {"s3": {"endpoint_url": server.url, "buckets": ["build*"], **keys}}}


@pytest.fixture
async def waits(system, settings):
    async with system(settings=settings, environ=ENVIRON) as opened:
        yield opened


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, server, settings):
        return Scenario(
            WAIT,
            lambda: server.script(OBJECT, stored()),
            break_reads=server.fail,
            repair_reads=server.repair,
            secrets=["hush-hush"],
            settings=settings,
            options={"environ": ENVIRON},
        )


async def test_a_useless_answer_is_no_object(server, waits):
    registered = await waits.register(WAIT, AGENT)
    await expect_only_errors(
        waits,
        registered,
        server,
        [*USELESS.values(), Answer(status=302, headers={"location": "/login"}), stored()],
    )


async def test_a_web_server_that_answers_everything_is_not_taken_for_s3(server, waits):
    server.fail(stored())
    with pytest.raises(WakeonError, match="does not answer as S3 does"):
        await waits.register(WAIT, AGENT)


async def test_a_wildcard_is_pointed_out(waits):
    registered = await waits.register(request("s3", {"url": "s3://builds/*.csv"}), AGENT)
    assert "no wildcard" in registered.notes[0]


async def test_without_list_permission_403_keeps_waiting(server, waits):
    server.fail(error(403, "AccessDenied"))
    registered = await waits.register(WAIT, AGENT)
    view = await look(waits, registered, 3_600)
    assert view.status == "active" and "missing or forbidden" in view.error
    server.script("/builds", server.fault)
    server.script(OBJECT, stored())
    server.repair()
    assert (await look(waits, registered, 300)).status == "satisfied"


@pytest.mark.parametrize("code", ["AccessDenied", "ExpiredToken"])
async def test_lost_access_ends_as_failed(server, waits, code):
    registered = await waits.register(WAIT, AGENT)
    server.fail(error(403, code))
    assert (await look(waits, registered, 1_200)).wake.outcome == "failed"


async def test_it_signs_again_for_the_buckets_region(server, waits):
    def only_in_ireland(asked):
        if "/eu-west-1/s3/" not in asked.headers["authorization"]:
            return error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"})
        return server.routes[asked.url.path]

    server.script(OBJECT, stored())
    server.fail(only_in_ireland)
    assert (await first_look(waits, WAIT)).status == "satisfied"


async def test_an_empty_marker_that_is_written_again_was_replaced(server, waits):
    server.script(OBJECT, stored())
    registered = await waits.register(WAIT | {"condition": {"type": "replaced"}}, AGENT)
    assert (await look(waits, registered, 10)).status == "active"
    server.script(OBJECT, Answer(headers={"etag": 'W/"d41d8"'}))
    assert (await look(waits, registered, 10)).status == "active"
    server.script(OBJECT, stored("Tue, 02 Jun 2026 10:00:00 GMT"))
    assert (await look(waits, registered, 30)).status == "satisfied"


async def test_a_credential_stays_with_its_connection(server, waits):
    async with ScriptedServer() as other:
        for resource, caller, cause in [
            ({"endpoint": other.url}, AGENT, "agent cannot set `resource.endpoint`"),
            ({"profile": "admin"}, AGENT, "agent cannot set `resource.profile`"),
            ({"url": "s3://payroll/x"}, AGENT, r"`buckets`: build\*"),
            ({"endpoint": other.url}, PERSON, "is for another server"),
        ]:
            with pytest.raises(RequestRefused, match=cause):
                await waits.register(WAIT | {"resource": WAIT["resource"] | resource}, caller)
    assert server.requests == other.requests == []


async def test_the_keys_for_one_server_never_sign_for_another(server, system, settings):
    async with system(settings=settings, environ=ENVIRON) as waits:
        await first_look(waits, WAIT, PERSON)
    async with ScriptedServer() as other:
        settings["connections"]["s3"]["endpoint_url"] = other.url
        server.requests.clear()
        async with system(settings=settings, environ=ENVIRON | {"KEY": "other"}) as waits:
            await advance(waits, 10)
    assert signers(server) == {None}


async def test_each_shell_keeps_its_own_keys_and_new_ones_follow_the_endpoint(server, system):
    def shell(key, endpoint):
        keys = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": "hush-hush"}
        return ENVIRON | keys | {"AWS_ENDPOINT_URL": endpoint}

    async def signing(waits):
        await advance(waits, 0)
        server.requests.clear()
        await advance(waits, 30)
        return signers(server)

    environ = shell("ada", server.url)
    async with system(environ=environ) as waits:
        await first_look(waits, WAIT, PERSON)
        environ |= shell("bob", server.url)
        await first_look(waits, WAIT, PERSON)
        assert await signing(waits) == {"ada", "bob"}
    async with ScriptedServer() as other, system(environ=shell("eve", other.url)) as waits:
        assert await signing(waits) == {None}
    async with system(environ=shell("renewed", server.url)) as waits:
        assert await signing(waits) == {"renewed"}


def signers(server):
    found = (
        re.search(r"=(\w+)/", each.headers.get("authorization", "")) for each in server.requests
    )
    return {each and each[1] for each in found}


def test_the_endpoint_follows_the_region_and_not_the_daemons_own_variables(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_PROFILE", "gone")
    endpoint, region = aws.endpoint_and_region(None, None, "eu-west-1", ENVIRON)
    assert (endpoint, region) == ("https://s3.eu-west-1.amazonaws.com", "eu-west-1")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://builds.example.com/x?X-Amz-Signature=1", "s3://bucket/key"),
        ("s3://builds", "name one object"),
        ("s3://builds/out/", "a marker"),
        ("s3://builds/a/../b", "`..`"),
        ("s3://user@host/x", "bucket's name"),
        ("s3://builds/" + "é" * 513, "1,024 bytes"),
    ],
)
def test_a_bad_url_is_explained(url, cause):
    with pytest.raises(ValueError, match=cause):
        parse_location(url)


@pytest.mark.parametrize("change", [{"buckets": "logs"}, {"endpoint_url": "{}/moved"}], ids=str)
async def test_an_agent_loses_what_its_connection_no_longer_allows(
    server, system, settings, change
):
    def make_true():
        server.script(OBJECT, stored())

    change = {name: value.format(server.url) for name, value in change.items()}
    await expect_lost_access(system, settings, WAIT, change, make_true, environ=ENVIRON)
