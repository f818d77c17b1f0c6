"""The root: starts the supervisor, restarts it, gives up if it must, and shuts everything down."""

import asyncio
from contextlib import suppress

import pykka

from wakeon.actors.base import LoopActor
from wakeon.actors.clock import Timer
from wakeon.actors.delivery import DeliveryActor
from wakeon.actors.log import warn
from wakeon.actors.providers import Providers
from wakeon.actors.runtime import DELIVERY, SUPERVISOR, Exited, Runtime
from wakeon.messages.views import SystemStatus
from wakeon.persistence.database import Database
from wakeon.supervisor.hangs import HangWatch
from wakeon.supervisor.ledger import Ledger, restart_delay
from wakeon.supervisor.status import snapshot
from wakeon.supervisor.supervisor import GetStatus, Supervisor

MAX_SUPERVISOR_CRASHES = 5
# Real seconds, whatever the clock: these bound how long a caller is kept waiting.
_STATUS_SECONDS = 1
_CANCEL_SECONDS = 1


class Tree:
    def __init__(self, runtime: Runtime, providers: Providers, database: Database) -> None:
        self.runtime = runtime
        self.providers = providers
        self.ledger = Ledger()
        self._database = database
        self._hangs = HangWatch(runtime)
        self._restart: Timer | None = None
        runtime.on_crash = self._on_crash
        self._start_supervisor(None)

    async def status(self) -> SystemStatus:
        with suppress(KeyError, pykka.ActorDeadError, TimeoutError):
            async with asyncio.timeout(_STATUS_SECONDS):
                status: SystemStatus = await self.runtime.services[SUPERVISOR].ask(GetStatus())
                return status
        return snapshot(self.runtime, self.ledger)

    async def drain(self, seconds: float) -> None:
        """Start no new offer, and let those in flight finish."""
        if isinstance(delivery := self.runtime.services.get(DELIVERY), DeliveryActor):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await delivery.drain()

    async def stop(self) -> None:
        """No wait is cancelled, and the store closes last."""
        runtime = self.runtime
        runtime.on_crash = lambda actor, error: None
        runtime.clock.cancel(self._restart)
        self._hangs.stop()
        self._stop_actors()
        try:
            if tasks := [each for each in runtime.tasks if each is not asyncio.current_task()]:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=_CANCEL_SECONDS)
            await self.providers.close()
        finally:
            await self._database.close()

    def _start_supervisor(self, _argument: None) -> None:
        runtime = self.runtime
        runtime.restarting.clear()
        supervisor = Supervisor(runtime, self.providers, self._database, self.ledger)
        runtime.start(supervisor, runtime.services, SUPERVISOR)

    def _stop_actors(self) -> None:
        # Services first, so that no poller is left to be told of each subscription's leaving.
        for directory in (self.runtime.services, self.runtime.subscriptions):
            for actor in list(directory.values()):
                actor.stop()

    def _on_crash(self, actor: LoopActor, error: BaseException) -> None:
        runtime, cause = self.runtime, type(error).__name__
        warn("actor_crashed", error, actor=actor.address)
        if actor.address != SUPERVISOR:
            runtime.restarting.add(actor.address)
            runtime.tell(SUPERVISOR, Exited(actor.address, cause))
            return
        self._stop_actors()
        crashes = self.ledger.of(SUPERVISOR)
        crashes.count(cause, runtime.clock.monotonic())
        if crashes.recent < MAX_SUPERVISOR_CRASHES:
            delay = restart_delay(crashes.recent)
            self._restart = runtime.clock.call_later(delay, self._start_supervisor, None)
            return
        self.ledger.failure = (
            f"wakeon gave up after its supervisor crashed {crashes.recent} times ({cause}). "
            "Every wait is still stored, and carries on when the store is opened again."
        )
        runtime.host.gave_up(self.ledger.failure)
