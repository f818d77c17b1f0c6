"""Run many seeds of the simulation, or replay one."""

import argparse
import asyncio
import logging
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.simulation.simulator import Simulation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int, help="replay this one, with its steps and log")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    if options.seed is not None:
        seeds = [options.seed]
        logging.basicConfig()

    began, failed, totals = time.monotonic(), [], Counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            simulation = Simulation(seed, Path(folder))
            try:
                asyncio.run(simulation.run())
            except Exception as error:
                failed.append(seed)
                print(f"seed {seed}: {error!r:.400}", flush=True)
                if options.seed is not None:
                    print(*(step[:2] for step in simulation.trace), sep="\n")
                    traceback.print_exc()
        totals.update(waits=len(simulation.asked), turns=simulation.host.turns.total())
        totals.update(wake.outcome for wake in simulation.host.wakes.values())
    print(f"{dict(totals)} in {time.monotonic() - began:.0f} s")
    print(f"{len(seeds) - len(failed)} passed, {len(failed)} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
