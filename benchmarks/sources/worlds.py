"""For each source, resources on loopback whose condition is false, and the means to change that."""

from collections.abc import Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from tests.adapters.calendars import calendar, event
from tests.adapters.fake_linear import FakeLinear
from tests.adapters.fake_slack import CHANNEL, FakeSlack
from tests.adapters.loopback import Answer, Server, closed_port
from tests.services import cluster, stores
from tests.services.process import until
from wakeon.adapters import probing
from wakeon.adapters.calendar import sources as feeds
from wakeon.adapters.contract import Allowance
from wakeon.adapters.kubernetes import cluster as kubernetes_api
from wakeon.adapters.linear import api as linear_api
from wakeon.adapters.oci import registry as oci_api
from wakeon.adapters.package import index as package_api
from wakeon.adapters.s3 import store as s3_api
from wakeon.adapters.slack import api as slack_api

HOUR = 3_600


@dataclass
class World:
    resources: list[dict[str, Any]]
    condition: dict[str, Any]
    options: dict[str, Any]
    make_true: Callable[[], object]
    allowance: Allowance
    quiet_seconds: int
    # Each path has a quota of its own.
    metered_by_path: bool = False


def connected(source, **table):
    environ = {"KEY": stores.USER, "SECRET": stores.PASSWORD}
    return {"settings": {"connections": {source: table}}, "environ": environ}


@asynccontextmanager
async def on_linear(clock, numbers, folder):
    async with FakeLinear(clock.now) as fake:
        for number in numbers:
            fake.add(f"ENG-{number}")
            fake.block(f"ENG-{number}", "OPS-1")
        yield World(
            [{"issue": f"ENG-{number}"} for number in numbers],
            {"type": "unblocked"},  # The costliest of its conditions.
            fake.options,
            lambda: fake.edit("OPS-1", state="Done"),
            linear_api.ALLOWANCES["requests"],
            HOUR,
        )
        assert not fake.throttled, "Linear's quota of requests or of complexity ran out"


@asynccontextmanager
async def on_slack(clock, numbers, folder):
    async with FakeSlack(clock.now) as fake:
        threads = [fake.post() for _ in numbers]
        clock.jump(HOUR)
        yield World(
            [{"channel": CHANNEL, "thread": thread} for thread in threads],
            {"type": "reply"},
            fake.options,
            lambda: [fake.post(thread=thread) for thread in threads],
            slack_api.ALLOWANCE,
            600,
            metered_by_path=True,
        )
        assert not fake.throttled, "Slack answered 429"


@asynccontextmanager
async def on_http(clock, numbers, folder):
    async with Server(answer := Answer(status=503)) as server:
        yield World(
            [{"url": f"{server.url}/{number}"} for number in numbers],
            {"type": "ready"},
            connected("http", allow=["localhost"]),
            lambda: setattr(answer, "status", 200),
            probing.LOOPBACK,
            300,
        )


@asynccontextmanager
async def on_tcp(clock, numbers, folder):
    with ExitStack() as stack:
        held = [stack.enter_context(closed_port()) for _ in numbers]
        yield World(
            [{"host": "127.0.0.1", "port": each.getsockname()[1]} for each in held],
            {"type": "open"},
            connected("tcp", allow=["localhost"]),
            lambda: [each.listen() for each in held],
            probing.LOOPBACK,
            300,
        )


@asynccontextmanager
async def on_calendar(clock, numbers, folder):
    start = f"{datetime.fromtimestamp(clock.now() + HOUR + 1, UTC):%Y%m%dT%H%M%SZ}"
    meetings = (event("RRULE:FREQ=WEEKLY", uid=f"m{number}", start=start) for number in numbers)
    async with Server(Answer(calendar(*meetings))) as server:
        yield World(
            [{"uid": f"m{number}"} for number in numbers],
            {"type": "started"},
            connected("calendar", url=server.url),
            lambda: None,
            feeds.ALLOWANCE,
            HOUR,
        )


@asynccontextmanager
async def on_kubernetes(clock, numbers, folder):
    names = [f"app{number}" for number in numbers]
    with cluster.kubernetes(folder) as started:

        def is_observed(deployment):
            return (
                deployment["status"].get("observedGeneration")
                == deployment["metadata"]["generation"]
            )

        def release(image):
            started.apply(*(cluster.deployment("default", n, image, replicas=0) for n in names))
            until(lambda: all(map(is_observed, started.get("deployments")["items"])))

        release("web:1")
        yield World(
            [{"deployment": name} for name in names],
            {"type": "rollout", "image": "web:2"},
            connected("kubernetes", kubeconfig=str(started.kubeconfig())),
            lambda: release("web:2"),
            kubernetes_api.ALLOWANCE,
            600,
        )


@asynccontextmanager
async def on_s3(clock, numbers, folder):
    with stores.seaweedfs(folder) as client:
        keys = {"access_key_env": "KEY", "secret_key_env": "SECRET"}
        yield World(
            [{"url": f"s3://{stores.BUCKET}/part{number}"} for number in numbers],
            {"type": "available"},
            connected("s3", endpoint_url=client.meta.endpoint_url, **keys),
            lambda: [client.put_object(Bucket=stores.BUCKET, Key=f"part{n}") for n in numbers],
            s3_api.ALLOWANCE,
            600,
        )


@asynccontextmanager
async def on_oci(clock, numbers, folder):
    with stores.docker_registry(folder) as registry:
        yield World(
            [{"image": f"shop/web:{number}"} for number in numbers],
            {"type": "available"},
            connected("oci", registry_url=f"http://{registry.host}"),
            lambda: [registry.push("shop/web", str(number)) for number in numbers],
            oci_api.ALLOWANCE,
            600,
        )


@asynccontextmanager
async def on_package(clock, numbers, folder):
    with stores.pypiserver(folder) as index:
        yield World(
            [{"name": f"app{number}", "version": "1.0"} for number in numbers],
            {"type": "available"},
            connected("package", index_url=index.url, token_env="SECRET"),
            lambda: [index.publish(f"app{number}-1.0.tar.gz") for number in numbers],
            package_api.ALLOWANCE,
            HOUR,
        )


WORLDS = {
    "linear": on_linear,
    "slack": on_slack,
    "kubernetes": on_kubernetes,
    "http": on_http,
    "tcp": on_tcp,
    "s3": on_s3,
    "oci": on_oci,
    "package": on_package,
    "calendar": on_calendar,
}
