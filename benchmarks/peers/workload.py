"""The one workload that every system runs, in a process that holds the system and its callers.

A driver supplies a `Peer` and calls `main`. The process prints its figures as one line of JSON,
and then waits for the SIGKILL that sets up the next phase.
"""

import asyncio
import gc
import json
import os
import random
import signal
import statistics
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

CALLERS = 64
SINGLE_WAKES, SINGLE_GAP_SECONDS = 100, 0.1
IDLE_SECONDS = 10
# A burst stops sending after this long, so that a slow peer is timed on part of its waits.
BURST_SECONDS = 15
# Each wait's own durable deadline, which is never reached.
DEADLINE_SECONDS = 7_200
STEP_SECONDS = 600

Figures = dict[str, Any]

now = time.monotonic  # One clock for all processes.
followed_at: dict[str, float] = {}
repeated: list[str] = []


def follow_up(wait_id: str) -> None:
    """The whole body of every system's follow-up."""
    if wait_id in followed_at:
        repeated.append(wait_id)
    followed_at.setdefault(wait_id, now())


class Peer:
    # It loads every wait at start-up, and `holds` says when that is done.
    respawns = False

    async def start(self, folder: Path, waits: int) -> None:
        raise NotImplementedError

    async def register(self, wait_id: str) -> None:
        raise NotImplementedError

    async def signal(self, wait_id: str) -> None:
        raise NotImplementedError

    async def holds(self, waits: int) -> bool:
        """Whether this many waits are blocked. Override it if `register` returns sooner."""
        return True


class Usage(NamedTuple):
    rss_kb: float
    cpu_seconds: float
    threads: int


def usage() -> Usage:
    """Of this process and its children."""
    import psutil  # Kept out of the timed start-up.

    tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return Usage(
        sum(each.memory_info().rss for each in tree) / 1000,
        time.process_time() + sum(sum(each.cpu_times()[:2]) for each in tree[1:]),
        sum(each.num_threads() for each in tree),
    )


async def until(condition: Callable[..., Awaitable[bool]], *args: Any) -> float:
    """Return the time at which the condition was found to hold."""
    deadline = now() + STEP_SECONDS
    while (asked := now()) < deadline:
        if await condition(*args):
            return asked
        await asyncio.sleep(0.02)
    raise TimeoutError(f"`{condition.__name__}` was still false after {STEP_SECONDS} s")


async def call_all(
    call: Callable[[str], Awaitable[None]], ids: Sequence[str], seconds: float = float("inf")
) -> Sequence[str]:
    """Share the ids between concurrent callers. Returns those that were reached in time."""
    left, deadline = deque(ids), now() + seconds

    async def caller() -> None:
        while left and now() < deadline:
            await call(left.popleft())

    await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return ids[: len(ids) - len(left)]


async def followed(ids: Sequence[str]) -> None:
    left = list(ids)

    async def all_followed() -> bool:
        while left and left[-1] in followed_at:
            left.pop()
        return not left

    await until(all_followed)


@asynccontextmanager
async def stalls(figures: Figures, name: str) -> AsyncIterator[None]:
    """Record the longest that a 5 ms timer ran late, and the longest garbage collection."""
    late = collecting = began = 0.0

    async def tick() -> None:
        nonlocal late
        while True:
            due = now() + 0.005
            await asyncio.sleep(0.005)
            late = max(late, now() - due)

    def on_collection(phase: str, _: object) -> None:
        nonlocal began, collecting
        if phase == "start":
            began = now()
        else:
            collecting = max(collecting, now() - began)

    ticking = asyncio.create_task(tick())
    gc.callbacks.append(on_collection)
    yield
    gc.callbacks.remove(on_collection)
    ticking.cancel()
    figures |= {f"{name}_stall_ms": 1000 * late, f"{name}_gc_ms": 1000 * collecting}


async def park(peer: Peer, ids: Sequence[str], in_all: int) -> float:
    await call_all(peer.register, ids)
    return await until(peer.holds, in_all)


async def single_wakes(peer: Peer, ids: Sequence[str]) -> list[float]:
    """Milliseconds from signal to follow-up. A slow wake does not delay the next signal."""
    sent_at, pace = {}, random.Random(1)

    async def send(wait_id: str) -> None:
        sent_at[wait_id] = now()
        await peer.signal(wait_id)

    async with asyncio.TaskGroup() as sending:
        for wait_id in ids:
            sending.create_task(send(wait_id))
            await asyncio.sleep(SINGLE_GAP_SECONDS * pace.uniform(0.5, 1.5))
    await followed(ids)
    return [1000 * (followed_at[each] - sent_at[each]) for each in ids]


async def steady(peer: Peer, waits: int) -> Figures:
    """On an empty store: register, idle, wake singly, wake in a burst, and fill up again."""
    ids = [f"first-{number}" for number in range(waits)]
    await park(peer, ["warm-up"], 1)
    await single_wakes(peer, ["warm-up"])
    await asyncio.sleep(1)

    empty, began = usage(), now()
    figures: Figures = {"register_per_s": waits / (await park(peer, ids, waits) - began)}
    figures["register_cpu_us"] = 1e6 * (usage().cpu_seconds - empty.cpu_seconds) / waits

    await asyncio.sleep(2)
    before, began = usage(), now()
    await asyncio.sleep(IDLE_SECONDS)
    full = usage()
    figures |= {
        "idle_cpu_percent": 100 * (full.cpu_seconds - before.cpu_seconds) / (now() - began),
        "empty_kb": empty.rss_kb,
        "kb_per_wait": (full.rss_kb - empty.rss_kb) / waits,
        "threads_empty": empty.threads,
        "threads": full.threads,
    }

    extra = [f"single-{number}" for number in range(SINGLE_WAKES)]
    await park(peer, extra, waits + len(extra))
    await asyncio.sleep(1)
    cuts = statistics.quantiles(await single_wakes(peer, extra), n=20)
    figures |= {"wake_ms": cuts[9], "wake_p95_ms": cuts[18]}

    random.Random(1).shuffle(ids)
    before, began = usage(), now()
    async with stalls(figures, "burst"):
        woken = await call_all(peer.signal, ids, BURST_SECONDS)
        await followed(woken)
    figures |= {
        "burst_wakes": len(woken),
        "burst_per_s": len(woken) / (max(followed_at[each] for each in woken) - began),
        "burst_cpu_us": 1e6 * (usage().cpu_seconds - before.cpu_seconds) / len(woken),
    }

    again = [f"second-{number}" for number in range(len(woken))]
    await park(peer, again, waits)
    await asyncio.sleep(1)
    still_open = [*ids[len(woken) :], *again]
    figures["sample"] = random.Random(1).sample(still_open, min(waits, 100))
    return figures


async def restart(peer: Peer, waits: int, spawned_at: float, ids: Sequence[str]) -> Figures:
    """On the store of a killed process: wake one wait at once, then prove that others survived."""
    figures: Figures = {}
    async with stalls(figures, "respawn"):
        await peer.signal(ids[0])
        await followed(ids[:1])
        figures["first_wake_s"] = followed_at[ids[0]] - spawned_at
        if peer.respawns:
            figures["respawn_s"] = await until(peer.holds, waits - 1) - spawned_at
    figures["respawned_kb"] = usage().rss_kb
    await followed(await call_all(peer.signal, ids[1:]))
    await asyncio.sleep(0.5)
    return figures


def main(peer: Peer) -> None:
    """The one argument is JSON, from `benchmarks/peers/runner.py`."""
    order = json.loads(sys.argv[1])
    waits = order["waits"]
    if order["gc_threshold"] is not None:
        gc.set_threshold(order["gc_threshold"])

    async def run() -> None:
        await peer.start(Path(order["folder"]), waits)
        if "wake" in order:
            figures = await restart(peer, waits, order["spawned_at"], order["wake"])
        else:
            figures = await steady(peer, waits)
        print(json.dumps(figures | {"repeated": len(repeated)}), flush=True)
        await asyncio.to_thread(sys.stdin.read)  # This ends only if the runner has died.

    try:
        asyncio.new_event_loop().run_until_complete(run())
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        # The runner gave this process a group of its own, which holds any server of the peer's.
        os.killpg(os.getpid(), signal.SIGKILL)
