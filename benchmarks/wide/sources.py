"""For each source: what to wait on, and how to make it happen.

Servers are the tests' fakes, on loopback. Where a provider has a quota, the waits share a few
resources, and `most` keeps their registrations within it.
"""

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.wide.interfaces import Interface, Wanted
from tests.adapters import test_kubernetes, test_oci, test_package, test_s3
from tests.adapters.calendars import calendar, event
from tests.adapters.fake_linear import FakeLinear
from tests.adapters.fake_slack import CHANNEL, ME, FakeSlack
from tests.adapters.loopback import Answer, closed_port
from tests.adapters.scripted_server import ScriptedServer, request
from tests.github.simulator.server import TOKEN, GitHub

SHARED_RESOURCES = 20


@dataclass
class Scene:
    waits: list[Wanted]
    # It may return an awaitable.
    happen: Callable[[Interface], Any]
    connections: Mapping[str, Any] = field(default_factory=dict)
    environ: Mapping[str, str] = field(default_factory=dict)


Stage = Callable[[Path, int], AsyncIterator[Scene]]


@dataclass
class Source:
    stage: Callable[[Path, int], AbstractAsyncContextManager[Scene]]
    most: int


SOURCES: dict[str, Source] = {}


def source(name: str, most: int = 1_000_000) -> Callable[[Stage], None]:
    def add(stage: Stage) -> None:
        SOURCES[name] = Source(asynccontextmanager(stage), most)

    return add


def _name(number: int) -> str:
    return f"Größe {hashlib.sha1(str(number).encode()).hexdigest()[: 8 + number % 30]} 発表"


def _signal(name: str) -> Wanted:
    return request("signal", {"name": name}, "received")


def _spread(requests: list[Wanted], count: int) -> list[Wanted]:
    return [requests[number % len(requests)] for number in range(count)]


def _shared(count: int) -> range:
    return range(min(count, SHARED_RESOURCES))


def _for_each(change: Callable[[Any], object], items: Iterable[Any]) -> Callable[[Any], object]:
    return lambda _: [change(each) for each in items]


def _signals(names: list[str]) -> Callable[[Interface], Awaitable[object]]:
    return lambda interface: interface.for_each(interface.signal, names)


@source("signal")
async def signal(folder: Path, count: int) -> AsyncIterator[Scene]:
    names = [*map(_name, range(count))]
    yield Scene([*map(_signal, names)], _signals(names))


@source("signal-shared")
async def one_signal(folder: Path, count: int) -> AsyncIterator[Scene]:
    yield Scene([_signal("release")] * count, _signals(["release"]))


@source("group")
async def group(folder: Path, count: int) -> AsyncIterator[Scene]:
    names = [*map(_name, range(count))]
    groups = [{"of": [*map(_signal, (name, "built", "approved"))]} for name in names]
    waits = [request("group", each, "all_satisfied") for each in groups]
    yield Scene(waits, _signals(["built", *names, "approved"]))


@source("shell_run", most=100)
async def shell_run(folder: Path, count: int) -> AsyncIterator[Scene]:
    os.mkfifo(gate := folder / "gate")
    # Each command ends when it has read one line, or when this closes.
    with gate.open("r+b", buffering=0) as lines:
        command = ["sh", "-c", 'read line < "$0"', str(gate)]
        yield Scene([command] * count, lambda _: lines.write(b"\n" * count))


def _markers(paths: list[Path]) -> Scene:
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    waits = [request("file", {"path": str(path)}, "exists") for path in paths]
    return Scene(waits, lambda _: asyncio.to_thread(_for_each(Path.touch, paths), None))


@source("file")
async def one_folder(folder: Path, count: int) -> AsyncIterator[Scene]:
    yield _markers([folder / "out" / _name(number) for number in range(count)])


@source("file-folders")
async def many_folders(folder: Path, count: int) -> AsyncIterator[Scene]:
    yield _markers([folder / _name(number) / "_SUCCESS" for number in range(count)])


@source("file-log")
async def log(folder: Path, count: int) -> AsyncIterator[Scene]:
    lines = [f"job {_name(number)} done" for number in range(count)]
    (path := folder / "jobs.log").touch()
    waits = [request("file", {"path": str(path)}, "contains", text=line) for line in lines]
    yield Scene(waits, lambda _: path.write_text("\n".join(lines) + "\n", encoding="utf-8"))


@source("http")
async def http(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with ScriptedServer() as server:
        urls = [f"{server.url}/shard/{number}/health" for number in _shared(count)]
        ready = {"field": "build.version", "equals": "1.4.2"}
        yield Scene(
            _spread([request("http", {"url": url}, "ready", **ready) for url in urls], count),
            lambda _: server.fail(Answer(body={"build": {"version": "1.4.2"}})),
            {"http": {"allow": [server.host]}},
        )


@source("tcp")
async def tcp(folder: Path, count: int) -> AsyncIterator[Scene]:
    with ExitStack() as held:
        sockets = [held.enter_context(closed_port()) for _ in _shared(count)]
        ports = [each.getsockname()[1] for each in sockets]
        waits = [request("tcp", {"host": "127.0.0.1", "port": port}, "open") for port in ports]
        yield Scene(
            _spread(waits, count),
            _for_each(lambda each: each.listen(), sockets),
            {"tcp": {"allow": [f"127.0.0.1:{port}" for port in ports]}},
        )


@source("github", most=100)
async def github(folder: Path, count: int) -> AsyncIterator[Scene]:
    with GitHub() as fake:
        repo = fake.repo("acme/widgets")
        pulls = [repo.pull() for _ in _shared(count)]
        resources = [{"repo": "acme/widgets", "number": pull.number} for pull in pulls]
        yield Scene(
            _spread([request("github", each, "merged") for each in resources], count),
            _for_each(lambda pull: pull.merge(), pulls),
            {"github": {"api_url": fake.url}},
            {"GH_TOKEN": TOKEN},
        )


@source("linear", most=1_000)
async def linear(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with FakeLinear(time.time) as fake:
        issues = [f"ENG-{number + 1}" for number in _shared(count)]
        for issue in issues:
            fake.add(issue)
        waits = [request("linear", {"issue": each}, "state", to="Done") for each in issues]
        yield Scene(
            _spread(waits, count),
            _for_each(lambda issue: fake.edit(issue, state="Done"), issues),
            fake.options["settings"]["connections"],
            fake.options["environ"],
        )


@source("slack", most=1_000)
async def slack(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with FakeSlack(time.time) as fake:
        thread = fake.post("May I deploy?", user=ME)
        yield Scene(
            [request("slack", {"channel": CHANNEL, "thread": thread}, "reply")] * count,
            lambda _: fake.post("Go ahead", thread=thread),
            fake.options["settings"]["connections"],
            fake.options["environ"],
        )


@source("kubernetes", most=1_000)
async def kubernetes(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with ScriptedServer() as server:

        def serve(kind: str, name: str, **status: int) -> None:
            listed = test_kubernetes.listing(kind, test_kubernetes.workload(name, **status))
            server.script(f"{test_kubernetes.APPS}/{kind.lower()}s", listed)

        serve("Deployment", "web")
        serve("ReplicaSet", "web-a")
        (config := folder / "kubeconfig").write_text(test_kubernetes.config(server.url))
        yield Scene(
            [test_kubernetes.WAIT] * count,
            lambda _: serve("Deployment", "web", **test_kubernetes.DONE),
            {"kubernetes": {"kubeconfig": str(config), "namespaces": ["shop"]}},
        )


@source("s3", most=1_000)
async def s3(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with ScriptedServer() as server:
        server.script("/builds", Answer(body=b"<ListBucketResult></ListBucketResult>"))
        keys = [f"/builds/{number}/_SUCCESS" for number in _shared(count)]
        login = {"access_key_env": "KEY", "secret_key_env": "SECRET"}
        yield Scene(
            _spread([request("s3", {"url": f"s3:/{key}"}) for key in keys], count),
            _for_each(lambda key: server.script(key, test_s3.stored()), keys),
            {"s3": {"endpoint_url": server.url, "buckets": ["builds"], **login}},
            test_s3.ENVIRON | {"AWS_EC2_METADATA_DISABLED": "true"},
        )


@source("oci", most=1_000)
async def oci(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with ScriptedServer() as server:
        server.script("/v2/", Answer(body={}))
        image = {"image": f"{server.host}/shop/web:1.0"}
        yield Scene(
            [request("oci", image)] * count,
            lambda _: server.script(test_oci.MANIFEST, test_oci.PUSHED),
            {"oci": {"registry_url": server.url, "repositories": ["shop/*"]}},
            test_oci.ENVIRON,
        )


@source("package", most=1_000)
async def package(folder: Path, count: int) -> AsyncIterator[Scene]:
    async with ScriptedServer() as server:
        index = {"index_url": f"{server.url}/simple/", "token_env": "SECRET"}
        released = test_package.files("shop_client-1.2.tar.gz")
        yield Scene(
            [test_package.WAIT] * count,
            lambda _: server.script(test_package.PAGE, released),
            {"package": index | {"packages": ["shop-*"]}},
            test_package.ENVIRON,
        )


@source("calendar")
async def meetings(folder: Path, count: int) -> AsyncIterator[Scene]:
    titles = [*map(_name, range(min(count, 1_000)))]

    def schedule(seconds_ahead: float) -> None:
        start = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() + seconds_ahead))
        events = (event(uid=f"m{n}", title=title, start=start) for n, title in enumerate(titles))
        (folder / "team.ics").write_bytes(calendar(*events))

    schedule(3_600)
    waits = [
        request("calendar", {"path": str(folder / "team.ics"), "title": each}, "started")
        for each in titles
    ]
    yield Scene(_spread(waits, count), lambda _: schedule(0))
