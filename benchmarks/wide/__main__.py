"""Time each source through each interface at several sizes, to find what outgrows its work."""

import argparse
import asyncio
import inspect
import sys
import tempfile
import time
from collections.abc import Awaitable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import figure, table
from benchmarks.wide.interfaces import INTERFACES, Interface
from benchmarks.wide.sources import SOURCES, Scene

WAITS_PER_SESSION = 50
STEP_SECONDS = 300
# CPU for each wait may grow this much from one size to the next before it is marked.
GROWTH = 2
_HEADER = (
    *("Source", "Interface", "Waits", "Register all, ms", "CPU ms each"),
    *("Wake all, ms", "CPU ms each", "Remark"),
)


class Cost(NamedTuple):
    ms: float
    cpu_ms_each: float


async def timed(interface: Interface, count: int, work: Awaitable[None]) -> Cost:
    began, cpu = time.perf_counter(), interface.cpu_seconds()
    await asyncio.wait_for(work, STEP_SECONDS)
    ms = 1000 * (time.perf_counter() - began)
    await asyncio.sleep(0.2)  # First looks and settlements trail the calls, and count as CPU.
    return Cost(ms, 1000 * (interface.cpu_seconds() - cpu) / count)


async def register(interface: Interface, scene: Scene) -> None:
    await interface.for_each(
        lambda number: interface.register(scene.waits[number], f"s{number // WAITS_PER_SESSION}"),
        range(len(scene.waits)),
    )
    assert interface.outcomes.empty(), "a wait ended before its event"


async def wake(interface: Interface, scene: Scene) -> None:
    if inspect.isawaitable(happening := scene.happen(interface)):
        await happening
    for _ in scene.waits:
        outcome = await interface.next_outcome()
        assert outcome == "satisfied", f"a wait ended as {outcome}"


async def measure(source: str, kind: type[Interface], count: int) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory(prefix="wide-") as name:
        folder = Path(name).resolve()
        async with SOURCES[source].stage(folder, count) as scene:
            interface = kind(folder, scene.connections, scene.environ)
            async with interface.opened():
                registering = await timed(interface, count, register(interface, scene))
                return registering, await timed(interface, count, wake(interface, scene))


def series(source: str, interface: str, sizes: list[int]) -> tuple[list[list[str]], bool]:
    """The rows for one source and interface, and whether every wait woke."""
    kind, rows = INTERFACES[interface], []
    smaller: tuple[Cost, ...] = ()
    for count in sorted({min(size, kind.most, SOURCES[source].most) for size in sizes}):
        cells = [source, interface, figure(count)]
        try:
            costs = asyncio.run(measure(source, kind, count))
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            rows.append([*cells, "", "", "", "", f"**failed:** {cause!r}"])
            print(*rows[-1], file=sys.stderr)
            return rows, False
        pairs = zip(costs, smaller, strict=False)
        grew = any(now.cpu_ms_each > GROWTH * before.cpu_ms_each for now, before in pairs)
        values = [figure(value) for cost in costs for value in cost]
        rows.append([*cells, *values, "**outgrows its work**" if grew else ""])
        print(*rows[-1], file=sys.stderr)
        # One wait's CPU is too little to compare with.
        smaller = costs if count > 1 else ()
    return rows, True


def _names(known: Collection[str], text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(known):
        raise argparse.ArgumentTypeError(f"{unknown.pop()} is not among {', '.join(known)}")
    return text.split(",")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    for option, known in (("--sources", SOURCES), ("--interfaces", INTERFACES)):
        parser.add_argument(
            option, type=partial(_names, known), default=",".join(known), help="%(default)s"
        )
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 100, 10_000])
    options = parser.parse_args()
    results = [
        series(source, interface, options.sizes)
        for source in options.sources
        for interface in options.interfaces
    ]
    print(table(_HEADER, [row for rows, _ in results for row in rows]))
    return 0 if all(woke for _, woke in results) else 1


if __name__ == "__main__":
    sys.exit(main())
