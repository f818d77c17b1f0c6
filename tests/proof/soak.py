"""Pass waits through one process, and check that what it holds levels off.

The clock is a fake one, so that months go by and pruning runs at its default retention.
"""

import argparse
import asyncio
import gc
import io
import json
import logging
import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from wakeon import Admitted, Busy, Caller, WaitSystem
from wakeon.messages.settings import DAY
from wakeon.testing import FakeClock, advance

SAMPLES = 20
# How far the last third's peak may lie above the middle third's: a share, and an amount.
_LEEWAY = {
    "memory MB": (0.03, 2),
    "objects": (0.01, 200),
    "threads": (0, 2),
    "descriptors": (0, 2),
    "watches": (0, 2),
    "store MB": (0.03, 0.3),
    "command logs": (0.1, 2),
    "log bytes": (0, 0),
}


class CountingHost:
    def __init__(self):
        self.offers = self.turns = 0

    async def admit(self, wake):
        self.offers += 1
        if self.offers % 100 == 0:
            return Busy()
        self.turns += 1
        return Admitted()


class Soak:
    def __init__(self, folder, *, batch, batches, days, settings=None):
        self._folder, self._batch, self._batches = folder, batch, batches
        self._step = days * DAY / batches
        self._clock, self._host, self._log = FakeClock(), CountingHost(), io.StringIO()
        self._waits = WaitSystem(
            folder / "waits.db", host=self._host, clock=self._clock, settings=settings
        )
        self._owed = 0

    async def samples(self):
        handler = logging.StreamHandler(self._log)
        logging.getLogger("wakeon").addHandler(handler)
        try:
            async with self._waits:
                for number in range(1, self._batches + 1):
                    await self._pass_batch(number)
                    if number % max(self._batches // SAMPLES, 1) == 0:
                        yield {"waits": number * self._batch, **self._measure()}
                await advance(self._waits, self._step)
        finally:
            logging.getLogger("wakeon").removeHandler(handler)
        assert self._host.turns == self._owed, (self._host.turns, self._owed)

    async def _pass_batch(self, batch):
        """No name, folder or Session comes twice, so anything kept for one of them adds up."""
        waits, workspace = self._waits, self._folder / f"work{batch}"
        workspace.mkdir()
        callers = [
            Caller(session_id=f"s{batch}-{number // 4}", workspace=str(workspace))
            for number in range(self._batch)
        ]
        # One wait on a file stays into the next batch, so that the system is never empty.
        lingering = _request("file", "exists", path="never") | {"timeoutSeconds": self._step * 1.1}
        await waits.register(lingering, callers.pop())
        command = await waits.run(["sh", "-c", "seq 1000"], callers.pop())
        paths = [workspace / f"out{n % 5}" / f"{n}.done" for n in range(self._batch // 25)]
        names = [f"go-{batch}-{number // 8}" for number in range(len(callers) - len(paths))]
        requests = [_request("file", "exists", path=str(path)) for path in paths]
        requests += [_request("signal", "received", name=name) for name in names]
        registered = await asyncio.gather(*map(waits.register, requests, callers))

        cancelled = registered[::20]
        await asyncio.gather(*(waits.cancel(each.subscription_id) for each in cancelled))
        self._owed += self._batch - len(cancelled)
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.touch()
        await asyncio.gather(*map(waits.signal, dict.fromkeys(names)))
        ended = await waits.result(command.subscription_id)
        # Commands' folders are pruned by their age on disk, which the fake clock does not set.
        os.utime(Path(ended.wake.evidence["logPath"]).parent, (self._clock.now(),) * 2)
        await advance(waits, self._step)
        for each in {path.parent for path in paths}:
            shutil.rmtree(each)

    def _measure(self):
        gc.collect()
        process, stored = psutil.Process(), self._folder.glob("waits.db*")
        return {
            "memory MB": round(process.memory_info().rss / 1e6, 1),
            "objects": sys.getallocatedblocks(),
            "threads": process.num_threads(),
            "descriptors": process.num_fds(),
            "watches": _inotify_watches(),
            "store MB": round(sum(each.stat().st_size for each in stored) / 1e6, 1),
            "command logs": len(list(self._folder.glob("waits.db.tasks/*"))),
            "log bytes": self._log.tell(),
        }


def still_growing(samples):
    third = len(samples) // 3
    middle, last = samples[-2 * third : -third], samples[-third:]
    return [
        name
        for name, (share, amount) in _LEEWAY.items()
        if max(each[name] for each in last)
        > max(each[name] for each in middle) * (1 + share) + amount
    ]


def _request(source, condition, **resource):
    return {"source": source, "resource": resource, "condition": {"type": condition}}


def _inotify_watches():
    watches = 0
    for descriptor in Path("/proc/self/fdinfo").glob("*"):
        with suppress(OSError):
            watches += descriptor.read_text().count("inotify wd:")
    return watches


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waits", type=int, default=1_000_000)
    parser.add_argument("--batch", type=int, default=1_000, help="waits that are open at once")
    parser.add_argument("--days", type=float, default=100, help="of the fake clock")
    parser.add_argument("--retention", type=float, default=7, help="in days")
    options = parser.parse_args()
    samples, began = [], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak") as folder:
        soak = Soak(
            Path(folder).resolve(),
            batch=options.batch,
            batches=options.waits // options.batch,
            days=options.days,
            settings={"limits": {"retention_seconds": options.retention * DAY}},
        )
        async for sample in soak.samples():
            samples.append(sample)
            print(json.dumps(sample | {"seconds": round(time.monotonic() - began)}), flush=True)
    growing = still_growing(samples)
    print(f"Still growing: {', '.join(growing)}" if growing else "Everything levelled off.")
    return bool(growing)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
