"""From a command's exit, or a marker file's creation, to the Host's `admit`."""

import asyncio
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.peers.workload import Figures
from wakeon import Admitted, Caller, WaitSystem, Wake

ROUNDS = 40


class Host:
    def __init__(self) -> None:
        self.admitted: asyncio.Queue[tuple[float, Wake]] = asyncio.Queue()

    async def admit(self, wake: Wake) -> Admitted:
        self.admitted.put_nowait((time.perf_counter(), wake))
        return Admitted()

    async def time(self, event: Callable[[], object]) -> float:
        await asyncio.sleep(0.1)  # The wait's first look must not be what finds the event.
        began = time.perf_counter()
        event()
        admitted_at, wake = await asyncio.wait_for(self.admitted.get(), 60)
        assert wake.outcome == "satisfied" and wake.verdict != "failure", wake.summary
        return 1000 * (admitted_at - began)


def measure(folder: Path) -> Figures:
    return asyncio.run(_measure(folder))


async def _measure(folder: Path) -> Figures:
    host, exits, markers = Host(), [], []
    workspace = folder / "work"
    workspace.mkdir()
    os.mkfifo(gate := folder / "gate")
    async with WaitSystem(folder / "waits.db", host=host) as waits:
        for number in range(ROUNDS):
            caller = Caller(session_id=f"session-{number}", workspace=str(workspace))
            # The clock starts as `cat` loses its input, so its own exit is counted too.
            await waits.run(["cat", str(gate)], caller)
            exits.append(await host.time(gate.open("wb").close))

            marker = workspace / f"marker-{number}"
            request = {
                "source": "file",
                "resource": {"path": marker.name},
                "condition": {"type": "exists"},
            }
            await waits.register(request, caller)
            markers.append(await host.time(marker.touch))
    return {"exit_ms": statistics.median(exits), "marker_ms": statistics.median(markers)}
