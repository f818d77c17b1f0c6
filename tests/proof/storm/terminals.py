"""Real `wakeon` commands that block while their daemon is killed under them."""

import asyncio
import json
import sys
from contextlib import suppress


class Terminals:
    def __init__(self, terminal, after_some_kills):
        self._terminal = terminal
        self._after_some_kills = after_some_kills
        self.waits = self.processes = 0
        self.faults = []

    async def keep_waiting(self, source, calm):
        scene = {"signal": self._signal, "file": self._file, "shell_run": self._command}[source]
        while not calm.is_set():
            self.waits += 1
            await scene(f"typed-{self.waits}")

    async def wakeon(self, command, *arguments, code=0):
        self.processes += 1
        process = await asyncio.create_subprocess_exec(
            *[sys.executable, "-P", "-m", "wakeon.cli", command, "--json", *arguments],
            env=self._terminal.env,
            cwd=self._terminal.cwd,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            output, errors = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode != code:
            self.faults.append(f"command: {command} {arguments} gave {process.returncode} {errors}")
        # Two wakes would be two documents, which do not parse.
        return json.loads(output or "{}")

    async def _signal(self, name):
        registered = await self.wakeon("on", "--detach", name)

        async def send():
            await self._after_some_kills()
            await self.wakeon("signal", name, name)

        attached = self.wakeon("attach", registered.get("subscriptionId", "none"))
        wake, _ = await asyncio.gather(attached, send())
        self._expect(name, wake.get("evidence", {}).get("payload") == name)

    async def _file(self, name):
        await self._until_created(name, self.wakeon("file", name))

    async def _command(self, name):
        script = (
            f"echo >> {name}.ran; until [ -e {name} ]; do sleep 0.1 && [ -e $PWD ] || exit; done"
        )
        running = self.wakeon("run", "--", "sh", "-c", f"{script}; exit 7", code=1)
        wake = await self._until_created(name, running)
        ran = self._terminal.cwd / f"{name}.ran"
        self._expect(name, ran.exists() and ran.read_text() == "\n")
        self._expect(name, wake.get("evidence", {}).get("exitCode") == 7)

    async def _until_created(self, name, command):
        blocked = asyncio.create_task(command)
        await self._after_some_kills()
        self._expect(name, not blocked.done())
        (self._terminal.cwd / name).touch()
        return await blocked

    def _expect(self, name, holds):
        if not holds:
            self.faults.append(f"wrong result: {name}")
