"""1,000 waits on each of linear, slack, http, tcp and calendar.

    python -m benchmarks.providers [--waits N] [SOURCE...]

The waits share one resource, and then have one each. After a quiet spell every condition comes
true at once. Requests go over loopback, to fakes for Linear and Slack, and the clock is simulated.
It fails if a quota is exceeded, a shared resource's reads are not shared, or a wake is wrong.
"""

import argparse
import asyncio
import resource
import tempfile
import time
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.tables import figure, table
from tests.adapters.calendars import calendar, event
from tests.adapters.fake_linear import FakeLinear
from tests.adapters.fake_slack import CHANNEL, FakeSlack
from tests.adapters.loopback import Answer, Server, closed_port
from wakeon import Caller, WaitSystem
from wakeon.adapters import probing, tcp
from wakeon.adapters.calendar import sources
from wakeon.adapters.contract import Allowance
from wakeon.adapters.linear.api import ALLOWANCES
from wakeon.adapters.slack.api import ALLOWANCE
from wakeon.testing import FakeClock, RecordingHost, advance

HOUR = 3_600
HEADER = (
    "Source",
    "Resources",
    "Quiet for",
    "Requests to register",
    "Requests while quiet",
    "Busiest window",
    "Quota",
    "Last wake after",
    "CPU",
)


@dataclass
class World:
    resources: list[dict[str, Any]]
    condition: dict[str, Any]
    options: dict[str, Any]
    make_true: Callable[[], object]
    # When each request arrived.
    times: list[float]
    allowance: Allowance
    quiet_seconds: int
    # Where there are several quotas, the arrivals under each.
    pools: Mapping[str, list[float]] | None = None


def arrivals(server: Server, clock: FakeClock) -> list[float]:
    times, answer = [], server.answer
    server.answer = lambda asked: times.append(clock.now()) or answer(asked)
    return times


def allowing_loopback(source: str) -> dict[str, Any]:
    return {"settings": {"connections": {source: {"allow": ["localhost"]}}}}


@asynccontextmanager
async def on_linear(clock: FakeClock, count: int) -> AsyncIterator[World]:
    async with FakeLinear(clock.now) as fake:
        names = [f"ENG-{number}" for number in range(count)]
        for name in names:
            fake.add(name)
            fake.block(name, "OPS-1")
        yield World(
            [{"issue": name} for name in names],
            {"type": "unblocked"},  # The costliest of its conditions.
            fake.options,
            lambda: fake.edit("OPS-1", state="Done"),
            arrivals(fake, clock),
            ALLOWANCES["requests"],
            HOUR,
        )
        assert not fake.throttled, "Linear's quota of requests or of complexity ran out"


@asynccontextmanager
async def on_slack(clock: FakeClock, count: int) -> AsyncIterator[World]:
    async with FakeSlack(clock.now) as fake:
        threads = [fake.post() for _ in range(count)]
        clock.jump(HOUR)
        yield World(
            [{"channel": CHANNEL, "thread": thread} for thread in threads],
            {"type": "reply"},
            fake.options,
            lambda: [fake.post(thread=thread) for thread in threads],
            arrivals(fake, clock),
            ALLOWANCE,
            600,
            fake.calls,
        )
        assert not fake.throttled, "Slack answered 429"


@asynccontextmanager
async def on_http(clock: FakeClock, count: int) -> AsyncIterator[World]:
    answer = Answer(status=503)
    async with Server(lambda asked: answer) as server:
        yield World(
            [{"url": f"{server.url}/{number}"} for number in range(count)],
            {"type": "ready"},
            allowing_loopback("http"),
            lambda: setattr(answer, "status", 200),
            arrivals(server, clock),
            probing.LOOPBACK,
            300,
        )


@asynccontextmanager
async def on_tcp(clock: FakeClock, count: int) -> AsyncIterator[World]:
    times, connect = [], tcp._connect

    async def counted(*arguments: Any) -> str | None:
        times.append(clock.now())  # No server sees a refused connection.
        return await connect(*arguments)

    with ExitStack() as stack, patch.object(tcp, "_connect", counted):
        held = [stack.enter_context(closed_port()) for _ in range(count)]
        yield World(
            [{"host": "127.0.0.1", "port": each.getsockname()[1]} for each in held],
            {"type": "open"},
            allowing_loopback("tcp"),
            lambda: [each.listen() for each in held],
            times,
            probing.LOOPBACK,
            300,
        )


@asynccontextmanager
async def on_calendar(clock: FakeClock, count: int) -> AsyncIterator[World]:
    start = f"{datetime.fromtimestamp(clock.now() + HOUR + 1, UTC):%Y%m%dT%H%M%SZ}"
    meetings = (event("RRULE:FREQ=WEEKLY", uid=f"m{n}", start=start) for n in range(count))
    answer = Answer(calendar(*meetings))
    async with Server(lambda asked: answer) as server:
        yield World(
            [{"uid": f"m{number}"} for number in range(count)],
            {"type": "started"},
            {"settings": {"connections": {"calendar": {"url": server.url}}}},
            lambda: None,
            arrivals(server, clock),
            sources.ALLOWANCE,
            HOUR,
        )


WORLDS = {
    "linear": on_linear,
    "slack": on_slack,
    "http": on_http,
    "tcp": on_tcp,
    "calendar": on_calendar,
}


async def measure(source: str, waits: int, resources: int, store: Path) -> list[str]:
    clock, host, cpu = FakeClock(), RecordingHost(), time.process_time()
    async with (
        WORLDS[source](clock, resources) as world,
        WaitSystem(store, host=host, clock=clock, **world.options) as system,
    ):
        for number in range(waits):
            named = world.resources[number % resources]
            request = {"source": source, "resource": named, "condition": world.condition}
            await system.register(request, Caller(session_id=f"s{number}"))
        await advance(system, 0)
        registering = len(world.times)
        await advance(system, world.quiet_seconds)
        quiet = len(world.times) - registering
        assert not host.turns, f"a wake came early: {host.turns[0].summary}"

        world.make_true()
        true_at = clock.now()
        while len(host.turns) < waits and clock.now() < true_at + HOUR:
            await advance(system, 1)
    assert [wake.outcome for wake in host.offers] == ["satisfied"] * waits

    allowance, window = world.allowance, world.allowance.window_seconds
    busiest = max(
        bisect_left(times, each + window) - index
        for times in (world.pools.values() if world.pools else [world.times])
        for index, each in enumerate(times)
    )
    assert busiest <= allowance.limit, f"{busiest} requests in {window} s"
    assert resources > 1 or quiet < 100, f"one resource took {quiet} reads"
    return [
        f"`{source}`",
        figure(resources),
        f"{world.quiet_seconds // 60} min",
        *map(figure, (registering, quiet, busiest)),
        f"{figure(int(allowance.limit))} {'an hour' if window == HOUR else 'a minute'}",
        f"{clock.now() - true_at:,.0f} s",
        f"{figure(time.process_time() - cpu)} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", metavar="SOURCE", default=list(WORLDS))
    parser.add_argument("--waits", type=int, default=1_000)
    given = parser.parse_args()
    if unknown := set(given.sources) - set(WORLDS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(WORLDS)}")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, given.waits + 500), hard))

    print(table(HEADER, []), flush=True)
    for source in given.sources:
        for resources in (1, given.waits):
            with tempfile.TemporaryDirectory() as folder:
                row = asyncio.run(measure(source, given.waits, resources, Path(folder) / "w.db"))
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
