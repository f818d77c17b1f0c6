"""Measure wakeon beside its peers and against its targets, and print the result as Markdown."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.peers import runner
from benchmarks.peers.workload import Figures
from benchmarks.targets import latency, machine, report, terminal

PARKED_FACTOR = 10


def parked(waits: int, gc_threshold: int | None, folder: Path) -> Figures:
    return runner.measure("wakeon", waits, gc_threshold, folder) | terminal.on_full_store(folder)


def parts(waits: int, gc_threshold: int | None) -> dict[str, Callable[[Path], Figures]]:
    return {
        **{peer: partial(runner.measure, peer, waits, gc_threshold) for peer in report.SYSTEMS},
        "parked": partial(parked, PARKED_FACTOR * waits, gc_threshold),
        "latency": latency.measure,
        "terminal": terminal.measure,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.targets", description=__doc__)
    parser.add_argument("--parts", default=",".join(parts(0, None)), help="default: %(default)s")
    parser.add_argument("--waits", type=int, default=10_000, help="`parked` has ten times as many")
    parser.add_argument("--gc-threshold", type=int, help="run `gc.set_threshold` in every system")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    options = parser.parse_args()
    known, chosen = parts(options.waits, options.gc_threshold), options.parts.split(",")
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"There is no part `{unknown[0]}`. Choose from {', '.join(known)}.")
    if options.waits < 100:
        parser.error("--waits is at least 100.")

    results, failed, load = {}, [], [machine.busy_cores()]
    began = time.monotonic()
    for name in chosen:
        print(f"[{time.monotonic() - began:4.0f} s] {name}", file=sys.stderr)
        # Beside the environments, because /tmp may be in memory, where fsync is free.
        with tempfile.TemporaryDirectory(dir=runner.TOOLS) as folder:
            try:
                results[name] = known[name](Path(folder))
            except ChildProcessError as error:
                print(error, file=sys.stderr)
                failed.append(name)
        load.append(machine.busy_cores())
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))
    print(machine.describe(runner.TOOLS, time.monotonic() - began, load), end="\n\n")
    if options.gc_threshold is not None:
        print(f"Not the default: every system ran `gc.set_threshold({options.gc_threshold})`.\n")
    print(report.render(results, options.waits, PARKED_FACTOR * options.waits, failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
