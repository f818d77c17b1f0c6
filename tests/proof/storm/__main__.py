"""Kill a loaded Host, or the daemon, again and again: `python -m tests.proof.storm --help`."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.proof.storm.plan import SOURCES
from tests.proof.storm.rounds import DaemonRound, HostRound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("victim", choices=("host", "daemon"))
    parser.add_argument("--rounds", type=int, default=10, help="each on a fresh store")
    parser.add_argument("--kills", type=int, default=100, help="in each round")
    parser.add_argument("--waits", type=int, default=10_000, help="in each round")
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    options = parser.parse_args()

    kind = HostRound if options.victim == "host" else DaemonRound
    counts, faults, began = Counter(), [], time.monotonic()
    for seed in range(options.seed, options.seed + options.rounds):
        folder = Path(tempfile.mkdtemp(prefix="storm")).resolve()
        played = kind(folder, seed, options.waits, options.kills, options.sources)
        played.run()
        counts += played.counts
        faults += played.faults
        progress = f"seed {seed}: {counts['kills']} kills, {counts['waits']} waits"
        print(
            f"{progress}, {len(faults)} faults, {time.monotonic() - began:.0f} s", file=sys.stderr
        )
        if played.faults:
            print(*played.faults[:20], f"Its files are in {folder}", sep="\n", file=sys.stderr)
        else:
            shutil.rmtree(folder)
    kinds = {"lost": 0, "doubled": 0} | Counter(fault.partition(":")[0] for fault in faults)
    print(json.dumps({"faults": kinds, **dict(sorted(counts.items()))}, indent=2))
    return bool(faults)


sys.exit(main())
