"""The file source on a real disk, store and clock: `python -m benchmarks.files [PART...]`."""

import argparse
import asyncio
import hashlib
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from wakeon import Caller, WaitSystem
from wakeon.adapters.file.checklist import Checklist
from wakeon.adapters.file.manifest import Checksum
from wakeon.persistence.database import Database
from wakeon.testing import RecordingHost, wait_until_idle

PATIENCE_SECONDS = 600
counts = Counter()


class Bench:
    def __init__(self, folder, waits, host):
        self.folder, self.waits, self.host = folder, waits, host
        self._sessions = 0

    async def wait_on(self, paths, kind="exists", **parameters):
        def register(path):
            self._sessions += 1
            condition = {"type": kind, **parameters}
            return self.waits.register(
                {"source": "file", "resource": {"path": path}, "condition": condition},
                Caller(session_id=str(self._sessions), workspace=str(self.folder)),
            )

        for start in range(0, len(paths), 100):
            await asyncio.gather(*map(register, paths[start : start + 100]))
        await wait_until_idle(self.waits)

    async def all_wake(self):
        turns = await self.host.wait_for_turns(self._sessions, PATIENCE_SECONDS)
        assert len({wake.subscription_id for wake in turns}) == len(turns) == self._sessions
        assert all(wake.outcome == "satisfied" for wake in turns)


@asynccontextmanager
async def bench():
    with tempfile.TemporaryDirectory() as root:
        folder, host = Path(root, "work"), RecordingHost()
        folder.mkdir()
        # No poll falls within a run, so a lost event would show as a hang.
        settings = {"polling": {"base_seconds": 3_600, "max_seconds": 3_600}}
        async with WaitSystem(Path(root, "waits.db"), host=host, settings=settings) as waits:
            yield Bench(folder, waits, host)


async def elsewhere(work, *arguments):
    """Run in another process, as a real writer does."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(work, *arguments))


def count_calls(owner, name):
    method = getattr(owner, name)

    def counted(*arguments):
        counts[name] += 1
        return method(*arguments)

    setattr(owner, name, counted)


def megabytes():
    return psutil.Process().memory_info().rss / 2**20


async def latency(scale):
    times = []
    async with bench() as run:
        for number in range(int(200 * scale)):
            await run.wait_on([f"marker-{number}"])
            await asyncio.sleep(0.01)
            began = time.perf_counter()
            (run.folder / f"marker-{number}").touch()
            await run.all_wake()
            times.append(1_000 * (time.perf_counter() - began))
    worst = statistics.quantiles(times, n=20)[-1]
    return f"marker to Host: median {statistics.median(times):.1f} ms, 95th {worst:.1f} ms"


async def many(paths, where):
    async with bench() as run:
        for path in paths:
            (run.folder / path).parent.mkdir(exist_ok=True)
        before, began, idle = megabytes(), time.perf_counter(), time.process_time()
        await run.wait_on(paths)
        registering, memory = time.perf_counter() - began, megabytes() - before
        threads, began = threading.active_count(), time.perf_counter()
        await asyncio.to_thread(lambda: [(run.folder / path).touch() for path in paths])
        await run.all_wake()
        return (
            f"{len(paths):,} waits in {where}: registered in {registering:.1f} s, all woke in "
            f"{time.perf_counter() - began:.1f} s, {time.process_time() - idle:.1f} s of CPU, "
            f"{memory:.0f} MB more, {threads} threads in all"
        )


async def one_folder(scale):
    return await many([f"marker-{number}" for number in range(int(10_000 * scale))], "one folder")


async def many_folders(scale):
    return await many([f"{number}/marker" for number in range(int(1_000 * scale))], "a folder each")


def write_storm(folder, writes, markers):
    for number in range(writes):
        with (folder / f"unrelated-{number % 1_000}").open("ab") as file:
            file.write(b"x")
        if (number + 1) % (writes // markers) == 0:
            (folder / f"marker-{number // (writes // markers)}").touch()


async def storm(scale):
    writes, markers = int(100_000 * scale), 100
    count_calls(Database, "commit")
    async with bench() as run:
        await run.wait_on([f"marker-{number}" for number in range(markers)])
        counts.clear()
        began = time.process_time()
        await elsewhere(write_storm, run.folder, writes, 1)
        await run.host.wait_for_turns(1, PATIENCE_SECONDS)
        await wait_until_idle(run.waits)
        commits, busy = counts["commit"], time.process_time() - began
        await elsewhere(write_storm, run.folder, writes, markers)
        await run.all_wake()
    return (
        f"{writes:,} unrelated writes, then one marker: {commits} commits, {busy:.1f} s of CPU; "
        f"all {markers} markers amid a second storm woke"
    )


def fill(folder, files):
    for number in range(files):
        (folder / f"part-{number}").write_bytes(part(number))
        time.sleep(0.001)


def part(number):
    return number.to_bytes(4) * 1_024


async def manifest(scale):
    count_calls(Checklist, "_visit")
    count_calls(Checksum, "read")
    lines = []
    for files in (int(1_000 * scale), int(10_000 * scale)):
        async with bench() as run:
            sums = (f"{hashlib.sha256(part(n)).hexdigest()}  part-{n}\n" for n in range(files))
            (run.folder / "SUMS").write_text("".join(sums))
            counts.clear()
            began = time.process_time()
            await run.wait_on(["SUMS"], "manifest")
            await elsewhere(fill, run.folder, files)
            await run.all_wake()
            lines.append(
                f"manifest of {files:,} files, written one at a time: {counts['read']:,} hashed, "
                f"{counts['_visit']:,} visits, {time.process_time() - began:.1f} s of CPU"
            )
    return "\n".join(lines)


async def large(scale):
    rows = int(2_000_000 * scale)
    data = b"id,name,total\n" + b"12345,some longer text for the row's name,1234.50\n" * rows
    lines = []
    async with bench() as run:
        (run.folder / "data").write_bytes(data + b"last,row,0\n")
        digest = hashlib.sha256(data + b"last,row,0\n").hexdigest()
        (run.folder / "SUMS").write_text(f"{digest}  data\n")
        for path, kind, parameters in (
            ("SUMS", "manifest", {}),
            ("data", "contains", {"text": "last,row"}),
            ("data", "csv", {"columns": ["total"], "minRows": rows}),
        ):
            began = time.perf_counter()
            await run.wait_on([path], kind, **parameters)
            await run.all_wake()
            lines.append(f"{kind} {time.perf_counter() - began:.2f} s")
    return f"one file of {len(data) / 1e6:.0f} MB: {', '.join(lines)}"


PARTS = {
    each.__name__: each for each in (latency, one_folder, many_folders, storm, manifest, large)
}


def measure(name, scale):
    print(asyncio.run(PARTS[name](scale)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    for name in options.parts or PARTS:
        # A process for each part, so that memory and threads are its own.
        process = multiprocessing.get_context("spawn").Process(
            target=measure, args=(name, options.scale)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
