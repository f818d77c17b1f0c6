"""One round of a storm: a fresh store, a run of SIGKILLs under load, calm, and the audit."""

import asyncio
import fcntl
import json
import multiprocessing
import random
import signal
import socket
import time
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress

import psutil

from tests.cli.harness import Terminal, wait_for_exit
from tests.github.simulator.server import TOKEN, GitHub
from tests.proof.socket_host import SocketHost
from tests.proof.storm import victims
from tests.proof.storm.audit import audit, inspect_store
from tests.proof.storm.journal import Journal, JournalHost
from tests.proof.storm.plan import REPOSITORY, Plan
from tests.proof.storm.terminals import Terminals
from tests.proof.storm.workload import Workload

# With no sign of life for this long, whatever is outstanding counts as lost.
STALL_SECONDS = 90

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([victims.__name__, __name__])


class Stalled(Exception):
    pass


class Round:
    def __init__(self, folder, seed, waits, kills, sources):
        self._folder, self._seed, self._size, self._sources = folder, seed, waits, tuple(sources)
        self._kills = kills
        self._chance = random.Random(seed)
        self._victim = None
        self._merged = 0
        self.counts, self.faults = Counter(), []

    def run(self):
        with GitHub() as self._github, closing(Terminal(self._folder)) as self._terminal:
            self._terminal.env["STORM_TOKEN"] = TOKEN
            self.plan = Plan(self._folder, self._seed, self._size, self._sources, self._github.url)
            with closing(Journal(self.plan)) as self._journal:
                self._lay_out()
                try:
                    asyncio.run(self._play())
                except* Stalled as stalls:
                    self.faults.append(f"stalled: {stalls.exceptions[0]}")
                finally:
                    if self._victim is not None:
                        self._victim.kill()
                        self._victim.join()
                counts, faults = audit(self.plan, self._journal)
        self.counts += counts
        self.faults += faults + inspect_store(self.plan.store, self.counts["waits"])
        with suppress(FileNotFoundError):
            logged = self._terminal.home.log.read_text().splitlines()
            self.faults += [f"logged: {line}" for line in logged]

    def _lay_out(self):
        limits = self._github.limits
        limits.hourly, limits.per_minute = 10**7, {"core": 10**7, "graphql": 10**7}
        repository, self._pulls = self._github.repo(REPOSITORY), {}
        for wait in self.plan:
            number = None
            if wait.source == "github":
                pull = repository.pull()
                number, self._pulls[pull.number] = pull.number, pull
            self._journal.db.execute(
                "INSERT INTO waits (number, pull) VALUES (?, ?)", (wait.number, number)
            )

    async def _rage(self):
        """Each life gets its share of new waits, and dies somewhere among them or as it starts."""
        journal, chance, share = self._journal, self._chance, self._size / self._kills
        await self._revive(is_doomed_early=False)
        for life in range(1, self._kills + 1):
            journal.db.execute(
                "UPDATE gate SET allowed = ?", (int(min(life + 0.5, self._kills) * share),)
            )
            if self._is_doomed_early:
                self.counts["kills while starting"] += 1
                await asyncio.sleep(chance.uniform(0, 0.08))
            else:
                mark = int((life - chance.random()) * share)
                await self._until(lambda mark=mark: self._registered() >= mark, "registrations")
                await asyncio.sleep(chance.uniform(0, 0.03))
            await self._kill()
            self.counts["kills"] += 1
            await self._revive(is_doomed_early=life < self._kills and chance.random() < 0.2)
        journal.db.execute("UPDATE gate SET allowed = ?, calm = 1", (self._size,))

    async def _revive(self, *, is_doomed_early):
        self._is_doomed_early = is_doomed_early
        self._victim = _forks.Process(target=self.life, args=(self.plan, self._terminal.env))
        self._victim.start()

    async def _kill(self):
        self._victim.kill()
        self._victim.join()
        if self._victim.exitcode != -signal.SIGKILL:
            self.faults.append(f"died by itself: exit code {self._victim.exitcode}")
        self._victim.close()
        self._victim = None

    def _registered(self):
        return self._journal.value("SELECT registered FROM gate")

    async def _until(self, holds, what):
        seen, since = None, time.monotonic()
        while not holds():
            if self._victim is not None and self._victim.exitcode:
                raise Stalled(f"the process ended with {self._victim.exitcode}")
            self._merge_pulls()
            progress = self._registered(), self._journal.value("SELECT max(rowid) FROM turns")
            if progress != seen:
                seen, since = progress, time.monotonic()
            elif time.monotonic() - since > STALL_SECONDS:
                raise Stalled(f"waiting for {what}")
            await asyncio.sleep(0.03)

    def _merge_pulls(self):
        due = self._journal.db.execute("SELECT pull FROM merges WHERE rowid > ?", (self._merged,))
        for (number,) in due.fetchall():
            self._merged += 1
            if pull := self._pulls.pop(number, None):
                with self._github.lock:
                    pull.merge()


class HostRound(Round):
    """The Host embeds wakeon, so its own calls and Turns are cut off too."""

    life = staticmethod(victims.embedding_host)

    async def _play(self):
        await self._rage()
        await self._until(lambda: self._victim.exitcode == 0, "the last wakes")


class DaemonRound(Round):
    """The daemon dies under two socket Hosts and blocked `wakeon` commands."""

    life = staticmethod(victims.daemon)

    async def _play(self):
        home, host, self._calm = self._terminal.home, JournalHost(self._journal), asyncio.Event()
        self._terminal.configure(_toml(self.plan.settings))
        self._terminals = Terminals(self._terminal, self._after_some_kills)
        self._adopted = None
        try:
            async with self._holding_start_lock(), asyncio.TaskGroup() as group:
                hosts = [SocketHost(home, name, host) for name in ("careful", "forgetful")]
                async with hosts[0], hosts[1]:
                    tasks = [group.create_task(Workload(self.plan, self._journal, hosts).run())]
                    for source in {*self._sources} - {"github"}:
                        waiting = self._terminals.keep_waiting(source, self._calm)
                        tasks.append(group.create_task(waiting))
                    await self._rage()
                    self._calm.set()
                    await self._until(lambda: all(each.done() for each in tasks), "the last wakes")
        finally:
            typed = self._terminals
            self.faults += typed.faults
            self.counts.update(
                {"waits": typed.waits, "waits typed": typed.waits, "commands": typed.processes}
            )

    @asynccontextmanager
    async def _holding_start_lock(self):
        """While this is held, no client starts a daemon of its own."""
        with self._terminal.home.start_lock.open("a") as self._start_lock:
            await self._lock()
            yield

    async def _lock(self):
        await asyncio.to_thread(fcntl.flock, self._start_lock, fcntl.LOCK_EX)

    async def _revive(self, *, is_doomed_early):
        # Every tenth daemon is left for the clients to start, as they do for a user.
        if self.counts["kills"] % 10 == 3:
            self._is_doomed_early = False
            fcntl.flock(self._start_lock, fcntl.LOCK_UN)
            self._adopted = psutil.Process((await self._terminals.wakeon("status"))["pid"])
            self.counts["daemons started by a client"] += 1
            return
        await super()._revive(is_doomed_early=is_doomed_early)
        if not is_doomed_early:
            await self._until(self._is_listening, "the daemon")
            fcntl.flock(self._start_lock, fcntl.LOCK_UN)

    async def _kill(self):
        await self._lock()
        if self._adopted is None:
            return await super()._kill()
        self._adopted.kill()
        wait_for_exit(self._adopted)
        self._adopted = None

    def _is_listening(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._terminal.home.socket)) == 0

    async def _after_some_kills(self):
        mark = self.counts["kills"] + self._chance.randint(2, 20)
        while self.counts["kills"] < mark and not self._calm.is_set():
            await asyncio.sleep(0.05)


def _toml(table, name=""):
    values = [f"{key} = {json.dumps(v)}\n" for key, v in table.items() if not isinstance(v, dict)]
    inner = [_toml(v, f"{name}.{key}") for key, v in table.items() if isinstance(v, dict)]
    return "".join([f"[{name[1:]}]\n" if name else "", *values, *inner])
