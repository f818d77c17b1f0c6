"""A Host that hands each wake to a command of the user's choosing."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from wakeon.messages.errors import WakeonError
from wakeon.messages.settings import Section
from wakeon.messages.wake import Admission, Admitted, Busy, Wake
from wakeon.rendering import render

# sysexits.h's "try again later".
EXIT_BUSY = 75
WAKE_VARIABLE = "WAKEON_WAKE"
_POLL_SECONDS = 0.02


def _no_shell(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('give a list of arguments, such as ["notify-send", "wakeon"]')
    return command


class CommandSettings(Section):
    """A `[hosts.NAME]` table of config.toml."""

    command: Annotated[tuple[str, ...], BeforeValidator(_no_shell)] = Field(min_length=1)
    stdin: Literal["text", "json"] = "text"
    # A command that still runs after this long has taken the wake.
    settle_seconds: float = Field(default=20, gt=0, le=50)


class CommandFailed(WakeonError):
    """The command ran and failed, so it may or may not have started a Turn."""


class CommandHost:
    deduplicates = False

    def __init__(
        self, settings: CommandSettings, environ: Mapping[str, str] = os.environ, umask: int = -1
    ) -> None:
        self.settings, self._environ, self._umask = settings, environ, umask
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    async def admit(self, wake: Wake) -> Admission:
        return await self.admit_together([wake])

    async def admit_together(self, wakes: Sequence[Wake]) -> Admission:
        session = wakes[0].session_id
        self._running = {name: run for name, run in self._running.items() if run.poll() is None}
        if session in self._running:
            return Busy("the command for the Session's last wake is still running")
        try:
            process = self._running[session] = await asyncio.to_thread(self._start, wakes)
        except (OSError, ValueError) as error:
            return Busy(f"the command could not start: {error}")
        loop = asyncio.get_running_loop()
        settled_at = loop.time() + self.settings.settle_seconds
        # asyncio's own subprocesses are killed with their loop, and this one must outlive it.
        while process.poll() is None and loop.time() < settled_at:
            await asyncio.sleep(_POLL_SECONDS)
        if process.returncode == EXIT_BUSY:
            return Busy("the command asked to be tried again later")
        if process.returncode:
            raise CommandFailed(f"the command exited with {process.returncode}")
        return Admitted()

    def _start(self, wakes: Sequence[Wake]) -> subprocess.Popen[bytes]:
        wake, lines = wakes[0], (each.model_dump_json() for each in wakes)
        text = render(*wakes) if self.settings.stdin == "text" else "\n".join(lines)
        # A file, not a pipe: the command gets the whole wake even if the daemon dies.
        with tempfile.TemporaryFile() as stdin:
            stdin.write(f"{text}\n".encode())
            stdin.seek(0)
            return subprocess.Popen(
                [each.replace("{session}", wake.session_id) for each in self.settings.command],
                cwd=wake.provenance.caller.workspace,
                env={**self._environ, WAKE_VARIABLE: wake.id},
                umask=self._umask,
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
