"""Get a setting or a credential from the user's own programs."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from wakeon.adapters.contract import CouldNotLook


def home(environ: Mapping[str, str]) -> Path:
    """Where they keep their settings."""
    return Path(environ.get("HOME") or Path.home())


async def output_of(
    command: Sequence[str],
    environ: Mapping[str, str],
    *,
    folder: str = "/",
    stdin: str = "",
    seconds: float = 30,
) -> str:
    """What it prints. A failure quotes none of that, since it can hold a secret.

    The default folder holds no project, so that no workspace's settings are picked up.
    """
    name = Path(command[0]).name
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=environ,
            cwd=folder,
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise CouldNotLook(f"`{name}` could not be started: {error.strerror}") from None
    try:
        async with asyncio.timeout(seconds):
            output, _ = await process.communicate(stdin.encode())
    except BaseException as error:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, TimeoutError):
            raise CouldNotLook(f"`{name}` did not answer in {seconds:g} s") from None
        raise
    if process.returncode:
        raise CouldNotLook(f"`{name}` exited with {process.returncode}; run it by hand to see why")
    return output.decode(errors="replace")
