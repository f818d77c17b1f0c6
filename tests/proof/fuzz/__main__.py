"""Feed mutated inputs to each parser, under caps: `python -m tests.proof.fuzz --help`."""

import argparse
import asyncio
import logging
import logging.handlers
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import psutil

from tests.proof.fuzz.mutation import mutant
from tests.proof.fuzz.targets import TARGETS

MAX_MEMORY_BYTES = 1 << 30
# Of processor time for one input, so that a busy machine changes nothing.
MAX_SECONDS = 2


async def fuzz(name, folder, seed, numbers):
    logged = logging.handlers.BufferingHandler(sys.maxsize)
    logging.getLogger().addHandler(logged)
    accepted, slowest, failures = 0, 0, {}
    async with TARGETS[name](folder) as (seeds, feed):
        assert any([await feed(each) for each in seeds]), "no valid input was accepted"
        for number in numbers:
            data, began = mutant(seeds, random.Random(f"{seed} {number}")), time.process_time()
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            try:
                async with asyncio.timeout(60):
                    accepted += await feed(data)
                # wakeon logs only what it did not expect, such as an actor's crash.
                assert not logged.buffer, logged.buffer[0].getMessage()
            except Exception as error:
                place = "".join(traceback.format_tb(error.__traceback__, limit=-3))
                failure = f"{name} --first {number}: {data[:300]!r}\n{place}{error!r:.500}"
                failures.setdefault((type(error), place), failure)
            signal.setitimer(signal.ITIMER_PROF, 0)
            slowest = max(slowest, time.process_time() - began)
            logged.buffer.clear()
    logging.getLogger().removeHandler(logged)
    print(
        f"{name}: {len(numbers)} inputs, {accepted} accepted, {len(failures)} failures, slowest "
        f"{slowest * 1000:.0f} ms, memory {psutil.Process().memory_info().rss / 1e6:.0f} MB",
        *failures.values(),
        sep="\n",
        flush=True,
    )
    return bool(failures)


def _too_slow(*_):
    raise AssertionError(f"over {MAX_SECONDS} s of processor time")


def _stay_on_this_machine(event, arguments):
    is_remote = event == "socket.connect" and isinstance(arguments[1], tuple)
    if is_remote or event == "socket.getaddrinfo":
        host = arguments[1][0] if is_remote else arguments[0]
        assert host in ("127.0.0.1", b"127.0.0.1"), f"an input led to {host}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--inputs", type=int, default=10_000, help="for each target")
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    sys.addaudithook(_stay_on_this_machine)
    signal.signal(signal.SIGPROF, _too_slow)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    numbers, failed = range(options.first, options.first + options.inputs), False
    for name in options.targets:
        with tempfile.TemporaryDirectory(prefix="fuzz") as folder:
            failed |= asyncio.run(fuzz(name, Path(folder).resolve(), options.seed, numbers))
    return failed


sys.exit(main())
