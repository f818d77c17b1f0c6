"""A secret that is planted in a connection shows nowhere, even if the provider quotes it back."""

import json
import logging
import ssl
from base64 import b64encode
from contextlib import asynccontextmanager
from functools import partial

import httpx
import pytest
import trustme

from tests.adapters import fake_linear, fake_slack
from tests.adapters.loopback import Answer, Server
from tests.adapters.scripted_server import AGENT, ScriptedServer, request
from tests.adapters.test_kubernetes import APPS, listing, workload
from tests.github.simulator.server import GitHub
from wakeon import WaitSystem, WakeonError
from wakeon.adapters.catalog import Catalog
from wakeon.messages.settings import DAY
from wakeon.rendering import render
from wakeon.testing import advance

SECRET = "planted-5ecret-f00dfeed"
BASIC = b64encode(f"user:{SECRET}".encode()).decode()
ACCESS_KEY = "AKIAPLANTED"
# Those that can end the wait, or make wakeon hold off, come last.
STATUSES = (400, 404, 422, 500, "malformed", 403, 200, 401)

PLANTS = {}


def quoting(status):
    """A provider that repeats what it was sent, in each way that providers word an error."""

    def answer(asked):
        sent = asked.headers.get("authorization", "")
        quote = f"bad request for {asked.url} with {sent}"
        if status == "malformed":
            return Answer(headers={f"{quote}\r\nx": "y"})
        errors = [{"message": quote, "code": quote, "extensions": {"type": quote}}]
        body = {"ok": False, "errors": errors, **dict.fromkeys(("error", "message"), quote)}
        return Answer(b"" if asked.method == "HEAD" else body, status)

    return answer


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
    async with httpx.AsyncClient(verify=False, trust_env=False) as client:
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
    # As with kubectl, a token goes only over TLS.
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    trust = {"certificate-authority-data": b64encode(authority.cert_pem.bytes()).decode()}
    async with ScriptedServer(tls=serving) as server:
        server.script(f"{APPS}/deployments", listing("Deployment", workload()))
        server.script(f"{APPS}/replicasets", listing("ReplicaSet"))
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url, **trust}}],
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
        keys = {"access_key_env": "ACCESS_KEY", "secret_key_env": "PLANTED"}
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
    caplog.set_level(logging.DEBUG, "wakeon")
    caplog.set_level(logging.INFO)
    shown, store = [], tmp_path / "stores" / "waits.db"
    environ = {"PLANTED": SECRET, "ACCESS_KEY": ACCESS_KEY, "HOME": str(tmp_path)}
    environ["AWS_EC2_METADATA_DISABLED"] = "true"
    async with PLANTS[source](clock, tmp_path, monkeypatch) as (server, table, asked):
        settings = {"connections": {source: table}}
        system = partial(WaitSystem, host=host, clock=clock, settings=settings, environ=environ)
        async with system(store) as waits:
            registered = await waits.register(asked | {"timeoutSeconds": DAY}, AGENT)
            await advance(waits, 0)
            for status in STATUSES:
                server.answer, before = quoting(status), len(server.requests)
                view = await waits.show(registered.subscription_id)
                while view.is_open and len(server.requests) == before:
                    await advance(waits, 5)
                    view = await waits.show(registered.subscription_id)
                assert len(server.requests) > before
                shown += [view, await waits.status()]
                if not view.is_open:
                    break
            clock.jump(DAY)
            while not host.turns:
                await advance(waits, 5)
            # Only the log: closing the store's own file would drop SQLite's locks.
            shown.append(store.with_suffix(".db-wal").read_bytes())
        async with system(store.with_name("second.db")) as waits:
            try:
                shown.append(await waits.register(asked, AGENT))
            except WakeonError as error:
                shown.append(error)

    sent = repr([(each.url, each.headers.raw) for each in server.requests])
    assert any(each in sent for each in (SECRET, BASIC, ACCESS_KEY))
    shown += [*host.offers, *map(render, host.offers)]
    shown.append(caplog.text)
    shown += [each.read_bytes() for each in (tmp_path / "stores").iterdir()]
    assert _leaks(shown) == []


def test_a_secret_that_is_pasted_into_the_settings_is_not_quoted():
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
