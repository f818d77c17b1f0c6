"""The four ways to reach wakeon, behind the same few calls."""

import asyncio
import itertools
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, ClassVar

import psutil
import tomlkit

from tests.cli.harness import Terminal
from wakeon import Admitted, BlockingWaitSystem, Caller, WaitSystem, Wake, WakeonError
from wakeon.adapters.shell_run.runner import Runner

# A request, or a command to run.
Wanted = dict[str, Any] | list[str]


class Interface:
    callers: ClassVar = 64
    most: ClassVar = 1_000_000

    def __init__(self, folder: Path, connections: Mapping[str, Any], environ: Mapping[str, str]):
        self.terminal = Terminal(folder)
        self.terminal.env |= environ
        self.settings = {"connections": connections}
        self.workspace = str(folder)
        self.outcomes: asyncio.Queue[str] = asyncio.Queue()

    def opened(self) -> Any:
        """An async context manager."""
        raise NotImplementedError

    async def register(self, wanted: Wanted, session_id: str) -> None:
        raise NotImplementedError

    async def signal(self, name: str) -> None:
        raise NotImplementedError

    async def next_outcome(self) -> str:
        return await self.outcomes.get()

    def cpu_seconds(self) -> float:
        """Of this process, and of the children that it has reaped."""
        return time.process_time() + os.times().children_user + os.times().children_system

    async def for_each(self, call: Callable[[Any], Awaitable[None]], items: Iterable[Any]) -> None:
        left = iter(items)

        async def caller() -> None:
            for item in left:
                await call(item)

        async with asyncio.TaskGroup() as callers:
            for _ in range(self.callers):
                callers.create_task(caller())


class Library(Interface):
    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self.waits: Any = self._system(WaitSystem)
        async with self.waits:
            yield

    async def admit(self, wake: Wake) -> Admitted:
        self.outcomes.put_nowait(wake.outcome)
        return Admitted()

    async def register(self, wanted: Wanted, session_id: str) -> None:
        start = self.waits.run if isinstance(wanted, list) else self.waits.register
        await self._call(start, wanted, Caller(session_id=session_id, workspace=self.workspace))

    async def signal(self, name: str) -> None:
        await self._call(self.waits.signal, name)

    def _system(self, kind: Any) -> Any:
        terminal = self.terminal
        return kind(terminal.home.store, host=self, settings=self.settings, environ=terminal.env)

    def _call(self, method: Any, *args: Any) -> Any:
        return method(*args)


class Blocking(Library):
    callers = 8

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self.waits, self._loop = self._system(BlockingWaitSystem), asyncio.get_running_loop()
        with ThreadPoolExecutor(self.callers) as self._threads, self.waits:
            yield

    def admit(self, wake: Wake) -> Admitted:  # type: ignore[override]
        self._loop.call_soon_threadsafe(self.outcomes.put_nowait, wake.outcome)
        return Admitted()

    def _call(self, method: Any, *args: Any) -> Any:
        return self._loop.run_in_executor(self._threads, method, *args)


class _WithDaemon(Interface):
    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self.terminal.configure(tomlkit.dumps(self.settings))
        try:
            self._daemon = psutil.Process(self.terminal.json("status")["pid"])
            yield
        finally:
            await asyncio.to_thread(self.terminal.close)

    def cpu_seconds(self) -> float:
        return super().cpu_seconds() + float(sum(self._daemon.cpu_times()[:2]))


class Socket(_WithDaemon):
    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        async with super().opened():
            reader, self._writer = await asyncio.open_unix_connection(self.terminal.home.socket)
            listening = asyncio.create_task(self._listen(reader))
            try:
                await self._call("attach", name="wide")
                yield
            finally:
                listening.cancel()
                self._writer.close()

    async def register(self, wanted: Wanted, session_id: str) -> None:
        if isinstance(wanted, list):
            with Runner(self.terminal.home.store).launch(wanted, session_id) as task:
                request = {"resource": {"taskRef": task.ref}, "condition": {"type": "terminal"}}
                return await self.register({"source": "shell_run", **request}, session_id)
        caller = {"sessionId": session_id, "workspace": self.workspace}
        await self._call("register", request=wanted, caller=caller)

    async def signal(self, name: str) -> None:
        await self._call("signal", name=name)

    async def _call(self, method: str, **params: Any) -> None:
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        self._send(id=number, method=method, params=params)
        if error := (await answer).get("error"):
            raise WakeonError(error["message"])

    def _send(self, **message: Any) -> None:
        self._writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        async for line in reader:
            message = json.loads(line)
            if message.get("method") == "admit":
                self.outcomes.put_nowait(message["params"]["wake"]["outcome"])
                self._send(id=message["id"], result={"answer": "admitted"})
            elif not (answer := self._answers.pop(message["id"])).done():
                answer.set_result(message)


class Command(_WithDaemon):
    """Each registration, signal and result is a process, one after another."""

    callers = 1
    most = 10

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._ids: list[str] = []
        async with super().opened():
            yield

    async def register(self, wanted: Wanted, session_id: str) -> None:
        if isinstance(wanted, list):
            printed = await self._run("run", "--json", "--detach", "--", *wanted)
        else:
            printed = await self._run("wait", "--json", "--detach", "-", input=json.dumps(wanted))
        self._ids.append(json.loads(printed)["subscriptionId"])

    async def signal(self, name: str) -> None:
        await self._run("signal", name)

    async def next_outcome(self) -> str:
        return str(json.loads(await self._run("attach", "--json", self._ids.pop()))["outcome"])

    async def _run(self, *arguments: str, **options: Any) -> str:
        done = await asyncio.to_thread(self.terminal.run, *arguments, **options)
        if done.returncode != 0:
            raise WakeonError(done.stderr.strip() or done.stdout.strip())
        return str(done.stdout)


INTERFACES = {"library": Library, "blocking": Blocking, "socket": Socket, "command": Command}
