"""1,000 waits on each of kubernetes, s3, oci and package, against the real servers.

    make bench-services          or          python -m benchmarks.services [SOURCE...]

Requests are real, and counted at the HTTP transport. The clock is simulated, so that a quota
window passes in seconds. It fails if a quota is exceeded or a wait does not end as it should.
"""

import argparse
import asyncio
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import httpx

from tests.services import cluster, stores
from tests.services.process import until
from wakeon import Caller, WaitSystem
from wakeon.adapters.contract import Allowance
from wakeon.adapters.kubernetes.cluster import ALLOWANCE as KUBERNETES_ALLOWANCE
from wakeon.adapters.oci.registry import ALLOWANCE as OCI_ALLOWANCE
from wakeon.adapters.package.index import ALLOWANCE as PACKAGE_ALLOWANCE
from wakeon.adapters.s3.store import ALLOWANCE as S3_ALLOWANCE
from wakeon.testing import FakeClock, RecordingHost, advance

HOUR = 3_600
ENVIRON = {"KEY": stores.USER, "SECRET": stores.PASSWORD}


@dataclass
class Subject:
    source: str
    allowance: Allowance
    connection: dict
    resource: Callable[[str], dict]
    condition: dict
    make_true: Callable[[str], object]


@contextmanager
def kubernetes(folder, names):
    with cluster.kubernetes(folder) as started:

        def release(name):
            started.apply(cluster.deployment("default", name, "web:2", replicas=0))
            until(lambda: started.rollout_status("default", name) == "succeeded")

        started.apply(*(cluster.deployment("default", each, "web:1", replicas=0) for each in names))
        until(lambda: started.rollout_status("default", names[-1]) == "succeeded")
        yield Subject(
            "kubernetes",
            KUBERNETES_ALLOWANCE,
            {"kubeconfig": str(started.kubeconfig())},
            lambda name: {"deployment": name},
            {"type": "rollout", "image": "web:2"},
            release,
        )


@contextmanager
def s3(folder, names):
    with stores.seaweedfs(folder) as client:
        keys = {"access_key_env": "KEY", "secret_key_env": "SECRET"}
        yield Subject(
            "s3",
            S3_ALLOWANCE,
            {"endpoint_url": client.meta.endpoint_url, **keys},
            lambda name: {"url": f"s3://{stores.BUCKET}/{name}"},
            {"type": "available"},
            lambda name: client.put_object(Bucket=stores.BUCKET, Key=name, Body=b"a"),
        )


@contextmanager
def oci(folder, names):
    with stores.docker_registry(folder) as registry:
        yield Subject(
            "oci",
            OCI_ALLOWANCE,
            {"registry_url": f"http://{registry.host}"},
            lambda name: {"image": f"shop/web:{name}"},
            {"type": "available"},
            lambda name: registry.push("shop/web", name),
        )


@contextmanager
def package(folder, names):
    with stores.pypiserver(folder) as index:
        yield Subject(
            "package",
            PACKAGE_ALLOWANCE,
            {"index_url": index.url, "token_env": "SECRET"},
            lambda name: {"name": name, "version": "1.0"},
            {"type": "available"},
            lambda name: index.publish(f"{name}-1.0.tar.gz"),
        )


SUBJECTS = {each.__name__: each for each in (kubernetes, s3, oci, package)}


@contextmanager
def counting(clock):
    times, send = [], httpx.AsyncHTTPTransport.handle_async_request

    async def counted(transport, request):
        times.append(clock.now())
        return await send(transport, request)

    with patch.object(httpx.AsyncHTTPTransport, "handle_async_request", counted):
        yield times


async def measure(subject, names, store):
    """One wait for each name. After one quota window, the last name comes true."""
    limit, window = subject.allowance.limit, subject.allowance.window_seconds
    clock, host = FakeClock(), RecordingHost()
    settings = {"connections": {subject.source: subject.connection}}
    system = WaitSystem(store, host=host, settings=settings, clock=clock, environ=ENVIRON)
    with counting(clock) as times:
        async with system as waits:
            began = time.process_time()
            for number, name in enumerate(names):
                request = {"resource": subject.resource(name), "condition": subject.condition}
                caller = Caller(session_id=f"s{number}")
                await waits.register({"source": subject.source, **request}, caller)
            await advance(waits, 0)
            milliseconds = (time.process_time() - began) * 1_000 / len(names)
            at_start = len(times)
            await advance(waits, window)
            polls = len(times) - at_start
            assert not host.turns, host.turns[0]

            subject.make_true(names[-1])
            changed_at = clock.now()
            while len(host.turns) < names.count(names[-1]):
                assert clock.now() < changed_at + HOUR, "a wake is missing"
                await advance(waits, 5)
            assert {wake.verdict for wake in host.turns} == {"success"}

    starts = range(int(times[0]), int(times[-1]) + 1, int(window))
    busiest = max(bisect_left(times, at + window) - bisect_left(times, at) for at in starts)
    assert busiest <= limit, f"{busiest} requests in one window"
    return (
        f"{len(set(names)):,} | {milliseconds:.1f} ms | {at_start:,} | {polls:,} | "
        f"{busiest:,} of {limit:,.0f} in {window / 60:.0f} min | {clock.now() - changed_at:.0f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("subjects", nargs="*", metavar="|".join(SUBJECTS))
    parser.add_argument("--waits", type=int, default=1_000)
    options = parser.parse_args()
    distinct = [f"app{number}" for number in range(options.waits)]
    shared = ["shared"] * options.waits
    print(
        "| Source | Resources | Processor time per registration | Requests to register |", end=" "
    )
    print("Polls in the first window | Busiest quota window | Change noticed after |")
    for name in options.subjects or SUBJECTS:
        with (
            tempfile.TemporaryDirectory() as folder,
            SUBJECTS[name](Path(folder), ["shared", *distinct]) as subject,
        ):
            for names in (shared, distinct):
                row = asyncio.run(measure(subject, names, Path(folder, f"{names[0]}.db")))
                print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
