"""Count the requests of many waits on one resource, and then on one each.

It fails if a quota is exceeded, a shared resource's polls are not shared, or a wake is wrong.
"""

import argparse
import asyncio
import math
import resource
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx

from benchmarks.sources.worlds import HOUR, WORLDS
from benchmarks.tables import figure, table
from wakeon import Caller, WaitSystem
from wakeon.adapters import tcp
from wakeon.testing import FakeClock, RecordingHost, advance

HEADER = (
    "Source",
    "Resources",
    "Requests to register",
    "Requests while quiet",
    "Busiest window",
    "Quota",
    "Last wake after",
)
WINDOWS = {60: "a minute", 600: "in 10 min", HOUR: "an hour"}


@contextmanager
def counting(clock):
    """Yield the time and path of each request or connection that wakeon attempts."""
    sent, send, connect = [], httpx.AsyncHTTPTransport.handle_async_request, tcp._connect

    def counted_send(transport, request):
        sent.append((clock.now(), request.url.path))
        return send(transport, request)

    def counted_connect(*arguments):
        sent.append((clock.now(), ""))
        return connect(*arguments)

    with (
        patch.object(httpx.AsyncHTTPTransport, "handle_async_request", counted_send),
        patch.object(tcp, "_connect", counted_connect),
    ):
        yield sent


def busiest_window(sent, world):
    """A window opens with the first request after the last one closed."""
    counts, closes_at = Counter(), {}
    for time, path in sent:
        pool = path if world.metered_by_path else ""
        if time >= closes_at.get(pool, -math.inf):
            closes_at[pool] = time + world.allowance.window_seconds
        counts[pool, closes_at[pool]] += 1
    return max(counts.values())


async def measure(source, waits, resources, folder):
    clock, host = FakeClock(), RecordingHost()
    with counting(clock) as sent:
        async with (
            WORLDS[source](clock, range(resources), folder) as world,
            WaitSystem(folder / "waits.db", host=host, clock=clock, **world.options) as system,
        ):
            for number in range(waits):
                named = world.resources[number % resources]
                request = {"source": source, "resource": named, "condition": world.condition}
                await system.register(request, Caller(session_id=f"s{number}"))
            await advance(system, 0)
            registering = len(sent)
            await advance(system, world.quiet_seconds)
            quiet = len(sent) - registering
            assert not host.turns, f"a wake came early: {host.turns[0].summary}"

            world.make_true()
            true_at = clock.now()
            while len(host.turns) < waits and clock.now() < true_at + 2 * HOUR:
                await advance(system, 1)
    assert [wake.outcome for wake in host.offers] == ["satisfied"] * waits
    assert all(wake.verdict != "failure" for wake in host.offers)

    allowance, busiest = world.allowance, busiest_window(sent, world)
    assert busiest <= allowance.limit, f"{busiest} requests in one window"
    assert resources > 1 or quiet < 100, f"one resource took {quiet} polls"
    return [
        f"`{source}`",
        *map(figure, (resources, registering)),
        f"{figure(quiet)} in {world.quiet_seconds // 60} min",
        figure(busiest),
        f"{figure(int(allowance.limit))} {WINDOWS[allowance.window_seconds]}",
        f"{clock.now() - true_at:,.0f} s",
    ]


def main():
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
                row = asyncio.run(measure(source, given.waits, resources, Path(folder)))
            print(f"| {' | '.join(row)} |", flush=True)


main()
