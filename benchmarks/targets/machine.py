"""Say what the figures were measured on, and how busy it was."""

import os
import platform
import re
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import psutil

# One core at rest is still a few percent busy.
_QUIET_CORES = 0.15


def busy_cores() -> float:
    """How many cores other programs use now."""
    return float(psutil.cpu_percent(interval=0.5) * psutil.cpu_count() / 100)


def describe(folder: Path, seconds: float, load: list[float]) -> str:
    others = statistics.mean(load)
    company = "quiet" if others < _QUIET_CORES else "**busy**"
    return (
        f"Measured on {time.strftime('%Y-%m-%d')} in {seconds / 60:.1f} minutes: "
        f"{psutil.cpu_count()} cores ({_processor()}), {platform.system()}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, "
        f"fsync in {_fsync_ms(folder):.2f} ms. The machine was {company}: "
        f"between the parts, other programs used {others:.2f} cores."
    )


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    return named[1] if named else platform.machine()


def _fsync_ms(folder: Path) -> float:
    times = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(50):
            began = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fsync(file.fileno())
            times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)
