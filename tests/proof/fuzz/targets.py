"""Each target yields valid inputs, and a function that feeds one input to the product.

That function returns whether the input was accepted, and raises if it was mishandled. None of
them can reach a provider: addresses are only parsed, and callers are agents with no connection.
"""

import asyncio
import hashlib
import hmac
import json
import math
import socket
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tests.adapters.loopback import closed_port
from tests.github.simulator.server import TOKEN, GitHub
from tests.proof.daemons import daemon_on_this_loop
from tests.proof.polling import until
from wakeon import Admitted, BadSettings, Caller, RequestRefused, WaitSystem
from wakeon.adapters.allowlist import host_name
from wakeon.adapters.catalog import Catalog, parse_condition
from wakeon.adapters.file.manifest_formats import Unreadable, read_manifest
from wakeon.adapters.github.references import parse_reference, parse_repository
from wakeon.adapters.oci.reference import parse_reference as parse_image
from wakeon.adapters.s3.location import parse_location
from wakeon.adapters.targets import address
from wakeon.cli.options import seconds_in
from wakeon.hosts.daemon.config import parse_config
from wakeon.messages.text import inert
from wakeon.messages.validation import parse
from wakeon.rendering import render
from wakeon.testing import FakeClock, wait_until_idle

TARGETS = {}
_SHA256 = hashlib.sha256(b"").hexdigest()


def target(function):
    TARGETS[function.__name__] = asynccontextmanager(function)


def _request(source, resource, condition, **parameters):
    return {"source": source, "resource": resource, "condition": {"type": condition, **parameters}}


_SIGNAL = _request("signal", {"name": "go"}, "received", version=1)
_LOCAL_REQUESTS = [
    _SIGNAL | {"timeoutSeconds": 60, "reason": "a review", "connection": "signal"},
    _request("shell_run", {"taskRef": "run-0123456789abcdef"}, "terminal"),
    _request("file", {"path": "out/_SUCCESS"}, "exists", fresh=True),
    _request("file", {"path": "SUMS"}, "manifest", minFiles=1),
    _request("file", {"path": "."}, "csv", columns=["id", "name"], files=["a.csv"], minRows=1),
    _request("file", {"path": "a.csv"}, "contains", text="name"),
    _request("file", {"path": "a.csv"}, "quiet", seconds=5),
    _request("group", {"of": [_SIGNAL, _request("file", {"path": "a.csv"}, "exists")]}, "first"),
]


def _encoded(documents):
    return [json.dumps(each).encode() for each in documents]


def _decoded(data):
    with suppress(ValueError, RecursionError):
        return json.loads(data)


def _accepts(refusal, parser, *arguments):
    try:
        parser(*arguments)
    except refusal as error:
        _check_refusal(error)
        return False
    return True


def _check_refusal(error):
    assert 0 < len(str(error)) < 10_000, f"an error of {len(str(error))} characters"


class _RenderingHost:
    async def admit(self, wake):
        text = render(wake)
        assert (text.count("</wakeon-data>"), inert(text)) == (1, text)
        return Admitted()


def _system(folder, **options):
    settings = {"limits": {"max_consecutive_wakes": 10**9}} | options.pop("settings", {})
    store = folder / "store" / "waits.db"
    return WaitSystem(store, host=_RenderingHost(), settings=settings, **options)


@target
async def requests(folder):
    (workspace := folder / "work").mkdir()
    (workspace / "a.csv").write_text("id,name\n1,one\n")
    caller = Caller(session_id="s1", workspace=str(workspace))

    async def feed(data):
        try:
            registered = await waits.register(_decoded(data), caller)
        except RequestRefused as error:
            _check_refusal(error)
            return False
        await wait_until_idle(waits)
        (await waits.show(registered.subscription_id)).model_dump_json()
        await waits.cancel(registered.subscription_id)
        return True

    async with _system(folder, clock=FakeClock(), environ={}) as waits:
        yield _encoded(_LOCAL_REQUESTS), feed


@target
async def payloads(folder):
    async def feed(data):
        registered = await waits.register(_SIGNAL, Caller(session_id="s1"))
        try:
            await waits.signal("go", _decoded(data))
        except RequestRefused:
            await waits.cancel(registered.subscription_id)
            return False
        await wait_until_idle(waits)
        assert (await waits.show(registered.subscription_id)).delivery == "admitted"
        return True

    async with _system(folder, clock=FakeClock(), environ={}) as waits:
        yield _encoded([{"by": "ci", "steps": [{"name": "lint", "seconds": 1.5}], "ok": 1}]), feed


@target
async def resources(folder):
    """Every source's resource and condition, as far as they are checked before a first look."""
    adapters = {each.source: each for each in Catalog({}).loadable()}

    async def feed(data):
        match _decoded(data):
            case {"source": str(source), "resource": resource, "condition": dict(condition)}:
                return source in adapters and all(
                    [
                        _accepts(RequestRefused, parse, adapters[source].resource, resource),
                        _accepts(RequestRefused, parse_condition, adapters[source], condition),
                    ]
                )
        return False

    yield _encoded({"source": name, **each.example} for name, each in adapters.items()), feed


@target
async def protocol(folder):
    caller = {"sessionId": "s1", "host": "absent", "goalId": "g", "labels": {"a": "b"}}
    calls = [
        ("hello", {"environ": {"NAME": "value"}}),
        ("attach", {"name": "a-host"}),
        ("register", {"request": _SIGNAL, "caller": caller, "key": "k"}),
        (
            "callTool",
            {"name": "CancelWait", "arguments": {"subscriptionId": "abcd"}, "caller": caller},
        ),
        ("signal", {"name": "other", "payload": {"n": [1]}, "key": "k"}),
        ("list", {"sessionId": "s1", "finished": True, "limit": 2}),
        ("waiting", {"sessionId": "s2", "goalId": "g"}),
        ("cancel", {"subscriptionId": "abcd1234", "caller": caller}),
        *((name, {"sessionId": "s1"}) for name in ("sessionIdle", "personSpoke", "deleteSession")),
    ]
    seeds = [{"jsonrpc": "2.0", "id": 1, "method": name, "params": each} for name, each in calls]

    async def feed(data):
        reader, writer = await asyncio.open_unix_connection(home.socket, limit=2**26)
        try:
            writer.write(data + b"\n")
            writer.write_eof()
            replies = [json.loads(line) for line in (await reader.read()).splitlines()]
        except ConnectionError:
            assert len(data) > 1_000_000
            return False
        finally:
            writer.close()
        assert not [each for each in replies if each.get("error", {}).get("data") == "error"]
        return any("result" in each for each in replies)

    async with daemon_on_this_loop(folder) as home:
        yield _encoded([*seeds, {"id": 1, "result": {"answer": "busy"}}]), feed


@target
async def manifests(folder):
    async def feed(data):
        return _accepts(Unreadable, read_manifest, data)

    lines = f"# sums\n{_SHA256}  a.csv\n\\{_SHA256} *b\\nc\r\nSHA256 (d (1).txt) = {_SHA256}\n"
    listed = {"files": ["a.csv", {"path": "b", "size": 0, "sha256": _SHA256}]}
    yield [lines.encode(), lines.encode("utf-16"), *_encoded([listed, listed["files"]])], feed


@target
async def urls(folder):
    parsers = (parse_reference, parse_repository, parse_image, parse_location, address, host_name)

    async def feed(data):
        text = data.decode(errors="replace")
        return sum(_accepts((ValueError, RequestRefused), each, text) for each in parsers) > 0

    seeds = """https://github.com/octo/app/pull/12/files?w=1#top octo/app#12 octo/app@0123abc
        https://api.github.com/repos/octo/app/actions/runs/7/attempts/2 git@github.com:octo/app.git
        s3://builds/nightly/_SUCCESS registry.example.com:5000/shop/web:1.4.2 bücher.example
        http://[::1]:8080/health"""
    yield [*seeds.encode().split(), f"example.com/web@sha256:{_SHA256}".encode()], feed


@target
async def durations(folder):
    async def feed(data):
        seconds = seconds_in(data.decode(errors="surrogateescape"))
        assert seconds is None or 0 < seconds < math.inf
        return seconds is not None

    yield [b"90", b"1.5h", b"1h30m", b"2 days 4 hours", b".5s", b"250ms"], feed


@target
async def settings(folder):
    async def feed(data):
        return _accepts(BadSettings, parse_config, data, Path("config.toml"))

    seeds = [
        b"[polling]\nbase_seconds = 5\nmax_seconds = 300\n[limits]\nmax_waits = 10\n",
        b'[connections.work]\nsource = "github"\napi_url = "https://git.example.com/api/v3"\n',
        b'[connections.s3]\nendpoint_url = "http://localhost:9000"\nbuckets = ["builds-*"]\n',
    ]
    yield seeds, feed


@target
async def webhooks(folder):
    """Signed bodies, and whole requests that anyone could send. None may end the wait."""
    secret, head = "a-webhook-secret", b"POST / HTTP/1.1\r\nhost: localhost\r\n"

    def signed(body, kind=b"application/json"):
        digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest().encode()
        headers = b"content-type: %s\r\ncontent-length: %d\r\nx-hub-signature-256: sha256=%s"
        return head + headers % (kind, len(body), digest) + b"\r\n\r\n" + body

    async def feed(data):
        form = b"application/x-www-form-urlencoded" if data.startswith(b"pay") else b"text/json"
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(data if b"HTTP" in data else signed(data, form))
            writer.write_eof()
            answer = await reader.read()
            assert answer.startswith((b"HTTP/1.1 202", b"HTTP/1.1 4")), answer
        except OSError:  # It has refused, and closed with some of the request unread.
            return False
        finally:
            writer.close()
        assert (await waits.show(registered.subscription_id)).is_open
        return answer.startswith(b"HTTP/1.1 202")

    with closed_port() as held:
        port = held.getsockname()[1]
    with GitHub() as github:
        pull = (repository := github.repo("acme/app")).pull()
        table = {"api_url": github.url, "webhook_port": port, "webhook_secret_env": "SECRET"}
        options = {"environ": {"GH_TOKEN": TOKEN, "SECRET": secret}}
        async with _system(folder, settings={"connections": {"github": table}}, **options) as waits:
            asked = _request("github", {"repo": "acme/app", "number": pull.number}, "merged")
            registered = await waits.register(asked, Caller(session_id="s1"))
            await until(lambda: _listens(port))
            merged = {"number": pull.number, "merged": True}
            [body] = _encoded([{"repository": {"id": repository.id}, "pull_request": merged}])
            chunked = head + b"transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"
            yield [body, b"payload=%7B%22sha%22%3A%22abc%22%7D", signed(body), chunked], feed


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
