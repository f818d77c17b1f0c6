"""Runs a short-lived program."""

import subprocess
from collections.abc import Mapping, Sequence

SECONDS = 20


def output_of(command: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    """What it prints, or nothing at all if it is missing, fails or takes too long."""
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=SECONDS,
            encoding="utf-8",
            errors="replace",
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
