"""A secret that is planted in a connection shows nowhere, even if the provider quotes it back."""

import json
import logging
from base64 import b64encode
from contextlib import asynccontextmanager

import httpx
import pytest

from tests.adapters import fake_linear, fake_slack
from tests.adapters.loopback import Answer, Server
from tests.adapters.scripted_server import AGENT, ScriptedServer, request
from tests.adapters.test_kubernetes import APPS, workload
from tests.github.simulator.server import GitHub
from wakeon import WaitSystem, WakeonError
from wakeon.adapters.catalog import Catalog
from wakeon.rendering import render
from wakeon.testing import advance

SECRET = "planted-5ecret-f00dfeed"
BASIC = b64encode(f"user:{SECRET}".encode()).decode()
QUOTE = f"bad credential {SECRET} {BASIC}"
# Each provider's way of wording an error, all in one.
BODY = {
    "ok": False,
    "error": QUOTE,
    "message": QUOTE,
    "reason": QUOTE,
    "errors": [{"message": QUOTE, "code": QUOTE, "extensions": {"userPresentableMessage": QUOTE}}],
}
HEADERS = dict.fromkeys(
    ("x-accepted-github-permissions", "x-amz-error-code", "www-authenticate", "etag"), QUOTE
)
QUOTING = [
    *(Answer(BODY, status, HEADERS) for status in (200, 400, 404, 410, 422, 500, 403, 401)),
    Answer(status=302, headers={"location": f"/{SECRET}"}),
    Answer(status=200, headers={f"not a header {SECRET}\r\nx": "y"}),
]

PLANTS = {}


def plant(function):
    """It yields a server, a connection that holds the secret, and a request that is pending."""
    PLANTS[function.__name__] = asynccontextmanager(function)


@plant
async def github(clock, folder, monkeypatch):
    def relay(asked):
        return forward(simulator.origin, asked)

    with GitHub(clock.now) as simulator:
        simulator.token(SECRET)
        pull = {"repo": "acme/app", "number": simulator.repo("acme/app").pull().number}
        async with Server(relay) as server:
            table = {"api_url": server.url, "token_env": "PLANTED"}
            yield server, table, request("github", pull, "merged")


async def forward(origin, asked):
    transport = httpx.AsyncHTTPTransport(verify=False)
    async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
        url = origin + asked.url.raw_path.decode()
        reply = await client.request(asked.method, url, headers=asked.headers, content=asked.body)
    return Answer(reply.content, reply.status_code)


@plant
async def slack(clock, folder, monkeypatch):
    monkeypatch.setattr(fake_slack, "TOKEN", SECRET)
    async with fake_slack.FakeSlack(clock.now) as server:
        thread = {"channel": fake_slack.CHANNEL, "thread": server.post()}
        table = {"api_url": f"{server.url}/api", "token_env": "PLANTED"}
        yield server, table, request("slack", thread, "reply")


@plant
async def linear(clock, folder, monkeypatch):
    monkeypatch.setattr(fake_linear, "TOKEN", SECRET)
    async with fake_linear.FakeLinear(clock.now) as server:
        server.add("ENG-1")
        table = {"api_url": f"{server.url}/graphql", "token_env": "PLANTED"}
        yield server, table, request("linear", {"issue": "ENG-1"}, "assigned")


@plant
async def http(clock, folder, monkeypatch):
    async with Server(Answer(status=503)) as server:
        url = f"{server.url}/health"
        table = {"allow": [f"127.0.0.1:{server.port}"], "token_env": "PLANTED", "token_urls": [url]}
        yield server, table, request("http", {"url": url}, "ready", field="message", equals="ok")


@plant
async def calendar(clock, folder, monkeypatch):
    event = "UID:1\nSUMMARY:Review\nDTSTART:20270120T100000Z\nDTEND:20270120T110000Z"
    feed = f"BEGIN:VCALENDAR\nVERSION:2.0\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n"
    async with Server(Answer(feed.encode())) as server:
        table = {"url": f"{server.url}/private/{SECRET}.ics"}
        yield server, table, request("calendar", {"uid": "1"}, "started")


@plant
async def kubernetes(clock, folder, monkeypatch):
    async with ScriptedServer() as server:
        server.script(f"{APPS}/deployments", Answer({"metadata": {}, "items": [workload()]}))
        server.script(f"{APPS}/replicasets", Answer({"metadata": {}, "items": []}))
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url}}],
            "users": [{"name": "u", "user": {"token": SECRET}}],
        }
        (path := folder / "kubeconfig").write_text(json.dumps(config))
        deployment = {"namespace": "shop", "deployment": "web"}
        yield server, {"kubeconfig": str(path)}, request("kubernetes", deployment, "rollout")


@plant
async def s3(clock, folder, monkeypatch):
    async with ScriptedServer() as server:
        for path in ("/builds", "/builds/"):
            server.script(path, Answer(b"<ListBucketResult/>"))
        keys = {"access_key_env": "PLANTED", "secret_key_env": "PLANTED"}
        table = {"endpoint_url": server.url, "region": "us-east-1", **keys}
        yield server, table, request("s3", {"url": "s3://builds/_SUCCESS"})


@plant
async def oci(clock, folder, monkeypatch):
    def answer(asked):
        if "authorization" not in asked.headers:
            return Answer(status=401, headers={"www-authenticate": 'Basic realm="registry"'})
        return Answer({}, 200 if asked.url.path == "/v2/" else 404)

    async with Server(answer) as server:
        table = {"registry_url": server.url, "username": "user", "password_env": "PLANTED"}
        yield server, table, request("oci", {"image": f"127.0.0.1:{server.port}/shop/web:1"})


@plant
async def package(clock, folder, monkeypatch):
    async with ScriptedServer() as server:
        table = {"index_url": f"{server.url}/simple", "username": "user", "token_env": "PLANTED"}
        yield server, table, request("package", {"name": "shop", "version": "1.0"})


def test_every_source_that_takes_a_credential_is_planted():
    assert {*Catalog({}).sources()} - {*PLANTS} == {"file", "shell_run", "signal", "tcp"}


@pytest.mark.parametrize("source", PLANTS)
async def test_a_planted_secret_shows_nowhere(source, host, clock, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    shown = []
    environ = {"PLANTED": SECRET, "HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    async with PLANTS[source](clock, tmp_path, monkeypatch) as (server, table, asked):
        honest, asked = server.answer, asked | {"timeoutSeconds": 20}
        for number, quoting in enumerate(QUOTING):
            store = tmp_path / "stores" / f"{number}.db"
            settings = {"connections": {source: table}}
            options = {"host": host, "clock": clock, "settings": settings, "environ": environ}
            async with WaitSystem(store, **options) as waits:
                server.answer = honest
                registered = await waits.register(asked, AGENT)
                await advance(waits, 0)
                server.answer, before = quoting, len(server.requests)
                await advance(waits, 60)
                assert len(server.requests) > before
                shown += [await waits.show(registered.subscription_id), await waits.status()]
                shown += [await waits.tool_definitions()] if number == 0 else []
                # Only the log: closing the store's own file would drop SQLite's locks.
                shown.append(store.with_suffix(".db-wal").read_bytes())
            async with WaitSystem(store, **options) as waits:
                try:
                    shown.append(await waits.register(asked, AGENT))
                except WakeonError as error:
                    shown.append(error)

    sent = repr([(each.url, each.headers.raw) for each in server.requests])
    assert SECRET in sent or BASIC in sent
    assert len(host.turns) == len(QUOTING)
    shown += [*host.offers, *map(render, host.offers)]
    # Libraries' debug logs are the Host's to turn on.
    shown += [r.getMessage() for r in caplog.records if r.levelno > 10 or r.name == "wakeon"]
    shown += [each.read_bytes() for each in (tmp_path / "stores").iterdir()]
    assert _leaks(shown) == []


def test_a_secret_that_is_pasted_into_the_settings_is_not_quoted(host, tmp_path):
    catalog, errors = Catalog({}), []
    for source in PLANTS:
        for field in {*catalog.adapter(source).settings.model_fields, "token"}:
            if field == "token" or field.endswith(("_env", "url")):
                for pasted in (SECRET, f"http://user:{SECRET}@127.0.0.1:1/"):
                    try:
                        Catalog({source: {field: pasted}})
                    except WakeonError as error:
                        errors.append(error)
                    else:
                        assert (source, field) == ("calendar", "url"), "it would be quoted later"
    assert errors
    assert _leaks(errors) == []


def _leaks(things):
    found = set()
    for thing in things:
        text = thing.decode("latin-1") if isinstance(thing, bytes) else repr(thing)
        for secret in (SECRET, BASIC):
            if (at := text.find(secret)) >= 0:
                found.add(text[max(at - 70, 0) : at + len(secret)])
    return sorted(found)
