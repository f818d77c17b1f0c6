"""The `wakeon` command as a whole process, with its daemon running."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers.workload import Figures

ROUNDS = 21
_WAKEON = Path(sys.executable).with_name("wakeon")


def measure(folder: Path) -> Figures:
    with _daemon(folder) as wakeon:
        # The registrations come first, so that `list` has a screenful to draw.
        return {
            "detach_ms": _median_ms(lambda: wakeon("on", "deploy-approved", "--detach")),
            "list_ms": _median_ms(lambda: wakeon("list")),
            "help_ms": _median_ms(lambda: wakeon("--help")),
            "python_ms": _median_ms(lambda: subprocess.run([sys.executable, "-c", ""], check=True)),
        }


def on_full_store(folder: Path) -> Figures:
    """`folder` holds a `waits.db`, which the daemon takes as its own."""
    with _daemon(folder) as wakeon:
        while json.loads(wakeon("status", "--json"))["health"] == "recovering":
            time.sleep(1)
        return {
            "status_ms": _median_ms(lambda: wakeon("status")),
            "status_lines": len(wakeon("status").splitlines()),
            "list_ms": _median_ms(lambda: wakeon("list")),
            "list_lines": len(wakeon("list").splitlines()),
        }


@contextmanager
def _daemon(folder: Path) -> Iterator[Callable[..., str]]:
    def wakeon(*arguments: str) -> str:
        environment = {"HOME": str(folder), "WAKEON_HOME": str(folder), "COLUMNS": "120"}
        return subprocess.check_output([_WAKEON, *arguments], env=environment, text=True)

    try:
        wakeon("status")
        yield wakeon
    finally:
        wakeon("stop")


def _median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)
