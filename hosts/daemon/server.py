"""The daemon: a `WaitSystem` behind an owner-only Unix socket."""

import asyncio
import gc
import logging
import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from wakeon.hosts.agents.host import AgentHost
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.settings import AgentSettings
from wakeon.hosts.command import CommandHost
from wakeon.hosts.daemon.client import MAX_MESSAGE_BYTES, Client, NotRunning
from wakeon.hosts.daemon.config import Config, parse_config, read_config
from wakeon.hosts.daemon.environment import Environment
from wakeon.hosts.daemon.home import Home
from wakeon.hosts.daemon.methods import METHODS
from wakeon.hosts.daemon.peer import Peer, UnknownMethod
from wakeon.hosts.daemon.router import DaemonPolicy, Router
from wakeon.messages.errors import BadSettings, StoreInUse, Unavailable, WakeonError
from wakeon.messages.text import one_line
from wakeon.messages.validation import parse, suggest
from wakeon.system import WaitSystem

# How long to wait for a daemon that is leaving to let go of the store.
_HANDOVER_SECONDS = 15
_UPKEEP_SECONDS = 5
_MAX_OPEN_FILES = 10_240


class Closing(Unavailable):
    """The system closed under this call. Connect again and repeat it."""

    code = "closing"


class Daemon:
    waits: WaitSystem
    config: Config

    def __init__(self, home: Home, *, leaves_when_idle: bool, umask: int = -1) -> None:
        self.home = home
        # Clients lend their variables, so a token works though the daemon's own shell lacked it.
        self.environ = Environment(os.environ)
        # The user's own, for the programs that wakes start.
        self._umask = umask
        self.agents = AgentHost(Ledger(home.folder), self._agent_settings, self.environ, umask)
        self.router = Router(self.agents)
        self._leaves_when_idle = leaves_when_idle
        self._peers: set[Peer] = set()
        self._visits = 0
        self._reopening = asyncio.Lock()
        self._listener: asyncio.Server | None = None
        self._is_closing = False
        self._failure: str | None = None
        self._done = asyncio.Event()

    async def run(self, on_ready: Callable[[], None]) -> None:
        self.home.prepare()
        content = read_config(self.home.config)
        await self._take_over(parse_config(content, self.home.config), content)
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._done.set)
        upkeep = asyncio.create_task(self._keep_up())
        try:
            await self._listen()
            on_ready()
            await self._done.wait()
        finally:
            upkeep.cancel()
            await self.stop()
            for peer in list(self._peers):
                peer.close()
        if self._failure is not None:
            raise Unavailable(self._failure)

    async def stop(self) -> None:
        """Return once the store is free for another daemon."""
        self._is_closing = True
        if self._listener is not None:
            self._listener.close()
            self._listener = None
            # While the store is still ours, this cannot be a successor's socket.
            self.home.socket.unlink(missing_ok=True)
        try:
            async with self._reopening:
                await self.waits.close()
        finally:
            self._done.set()

    async def reload_config(self) -> None:
        """Take on an edited `config.toml`. A faulty one is reported, and the old one stays."""
        content = read_config(self.home.config)
        if content != self._config_content:
            # Shielded, because a client that hangs up must not leave the system half open.
            await asyncio.shield(self._reopen(parse_config(content, self.home.config), content))

    async def _reopen(self, config: Config, content: bytes) -> None:
        async with self._reopening:
            if content != self._config_content and not self._is_closing:
                try:
                    await self.waits.close()
                    await self._open(config, content)
                except BaseException:
                    self._done.set()
                    raise

    async def _open(self, config: Config, content: bytes) -> None:
        connections: dict[str, Any] = {"github": {}} | config.connections
        self.config, self._config_content = config, content
        known = self.router.commands
        self.router.commands = {
            name: known.get(name) or CommandHost(settings, self.environ, self._umask)
            for name, settings in config.hosts.items()
        }
        for name, command in self.router.commands.items():
            command.settings = config.hosts[name]
        waits = WaitSystem(
            self.home.store,
            host=self.router,
            policy=DaemonPolicy(),
            settings=config.model_copy(update={"connections": connections}),
            environ=self.environ,
        )
        await waits.open()
        self.waits = self.agents.waits = waits

    def _agent_settings(self) -> AgentSettings:
        """Read at each use, so a withdrawn grant ends at once. A faulty file grants nothing."""
        try:
            content = read_config(self.home.config)
            if content == self._config_content:
                return self.config.agents
            return parse_config(content, self.home.config).agents
        except BadSettings:
            return AgentSettings()

    async def _take_over(self, config: Config, content: bytes) -> None:
        give_up = asyncio.get_running_loop().time() + _HANDOVER_SECONDS
        while True:
            try:
                return await self._open(config, content)
            except StoreInUse:
                with suppress(NotRunning), Client(self.home, start=False) as other:
                    pid = other.call("hello")["pid"]
                    raise StoreInUse(f"A daemon is running already, with pid {pid}.") from None
                if asyncio.get_running_loop().time() > give_up:
                    raise
                await asyncio.sleep(0.05)

    async def _listen(self) -> None:
        self.home.prepare()
        # It replaces a dead daemon's socket. `main` has set a umask that makes it owner-only.
        self._listener = await asyncio.start_unix_server(
            self._serve_peer, self.home.socket, limit=MAX_MESSAGE_BYTES + 1, backlog=1_024
        )

    async def _serve_peer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(reader, writer)
        self._peers.add(peer)
        try:
            with suppress(asyncio.CancelledError):
                await peer.serve(self._dispatch)
        finally:
            self._peers.remove(peer)
            self._visits += 1
            self.router.detach(peer)

    async def _dispatch(self, peer: Peer, name: str, params: Any) -> Any:
        if name not in METHODS:
            raise UnknownMethod(
                f"There is no method `{one_line(name, 60)}`. {suggest(name, METHODS)}"
            )
        model, handler = METHODS[name]
        if self._reopening.locked():
            async with self._reopening:
                pass
        waits = self.waits
        try:
            with self.environ.of(peer.environ):
                return await handler(self, peer, parse(model, params, "params"))
        except Unavailable as error:
            if self._is_closing or self._reopening.locked() or waits is not self.waits:
                raise Closing("The daemon is restarting. Connect again.") from error
            raise

    async def _keep_up(self) -> None:
        loop = asyncio.get_running_loop()
        with suppress(WakeonError, OSError, ValueError):
            await self.agents.tidy()
        busy_at, visits = loop.time(), self._visits
        while not self._done.is_set():
            await asyncio.sleep(min(_UPKEEP_SECONDS, self.config.daemon.idle_seconds / 2))
            with suppress(Unavailable):
                if (status := await self.waits.status()).health == "failed":
                    # Staying would refuse every call, and keep a working daemon from starting.
                    self._failure = status.problem
                    self._done.set()
            if not self.home.store.exists():
                self._listener = None
                self._done.set()
            elif self._listener is not None and not self.home.socket.exists():
                self._listener.close()
                await self._listen()
            if await self._has_work() or self._peers or visits != self._visits:
                busy_at, visits = loop.time(), self._visits
            elif loop.time() - busy_at >= self.config.daemon.idle_seconds:
                self._done.set()

    async def _has_work(self) -> bool:
        try:
            return not self._leaves_when_idle or bool(await self.waits.list_waits(limit=1))
        except WakeonError:
            return True


def main(home: Home, *, leaves_when_idle: bool, on_ready: Callable[[], None]) -> None:
    umask = os.umask(0o077)
    logging.basicConfig(format="%(asctime)s %(message)s")
    # At the default, a burst of wakes spends a fifth of its time collecting garbage.
    gc.set_threshold(50_000)
    # Each blocked client holds a connection, and some systems allow only 256 by default.
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _MAX_OPEN_FILES if ceiling == resource.RLIM_INFINITY else ceiling
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), ceiling))
    asyncio.run(Daemon(home, leaves_when_idle=leaves_when_idle, umask=umask).run(on_ready))
