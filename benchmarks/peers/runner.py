"""Takes one system through the workload: start it, kill it with SIGKILL, and start it again."""

import json
import os
import signal
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.peers.workload import Figures, now

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools" / "bench"
# Restarts are repeated while they are quick, and their median counts.
RESTARTS, RESTART_SECONDS = 5, 20
_WOKEN_PER_RESTART = 10


def measure(peer: str, waits: int, gc_threshold: int | None, folder: Path) -> Figures:
    """The store stays in `folder`, with nearly `waits` open waits."""
    order = {"folder": str(folder), "gc_threshold": gc_threshold}
    figures = _phase(peer, order | {"waits": waits})
    sample, deadline = figures.pop("sample"), now() + RESTART_SECONDS
    restarts: list[Figures] = []
    while len(restarts) < RESTARTS and now() < deadline:
        wake = sample[len(restarts) :: RESTARTS][:_WOKEN_PER_RESTART]
        restarts.append(_phase(peer, order | {"waits": waits, "wake": wake, "spawned_at": now()}))
        waits -= len(wake)
    repeated = sum(each["repeated"] for each in (figures, *restarts))
    medians = {name: statistics.median(each[name] for each in restarts) for name in restarts[0]}
    return figures | medians | {"repeated": repeated}


def _phase(peer: str, order: Figures) -> Figures:
    python = TOOLS / ("wakeon" if peer == "sqlite" else peer) / "bin" / "python"
    with subprocess.Popen(
        [python, "-m", f"benchmarks.peers.on_{peer}", json.dumps(order)],
        cwd=ROOT,
        # With no key, proxy or tracing variable of the user's, no peer reports to its maker.
        env={"HOME": order["folder"], "PATH": str(TOOLS / "temporal-server" / "bin")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout is not None
            line = process.stdout.readline()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    time.sleep(0.5)  # A killed server takes a moment to release its files.
    if not line:
        raise ChildProcessError(f"The driver of {peer} ended without a result.")
    figures: Figures = json.loads(line)
    return figures
