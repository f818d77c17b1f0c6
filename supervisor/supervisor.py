"""The supervisor. The store is its list of children, so a crash and a restart take one path.

Its handlers never wait for a child or for the store: whatever must, runs beside the mailbox.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from wakeon.actors.base import LoopActor
from wakeon.actors.delivery import DeliveryActor, Recover
from wakeon.actors.providers import Providers, poller_address
from wakeon.actors.runtime import CHUNK, DELIVERY, STORE, SUPERVISOR, Adopt, Exited, Reload, Runtime
from wakeon.actors.store import StoreActor
from wakeon.actors.subscription import Look, SubscriptionActor
from wakeon.actors.transitions import Revisit, apply
from wakeon.messages.lifecycle import Crashed
from wakeon.messages.subscription import Subscription
from wakeon.messages.views import SystemStatus
from wakeon.persistence import subscriptions
from wakeon.persistence.database import Database
from wakeon.supervisor.housekeeping import prune_forever
from wakeon.supervisor.ledger import Ledger, restart_delay
from wakeon.supervisor.status import snapshot

RECONCILE_SECONDS = 300


class GetStatus:
    """Answered with a `SystemStatus`, even while children are stuck."""


class Hurry(NamedTuple):
    """This resource has news. Respawn its waits ahead of the others."""

    connection: str
    key: str


class Supervisor(LoopActor):
    def __init__(
        self, runtime: Runtime, providers: Providers, database: Database, ledger: Ledger
    ) -> None:
        super().__init__(runtime, SUPERVISOR)
        self._providers = providers
        self._database = database
        self._ledger = ledger

    def on_start(self) -> None:
        self._ledger.is_recovering = True
        self._start_service(STORE)
        self._start_service(DELIVERY)
        self.run_beside(self._reconcile_forever)
        self.run_beside(prune_forever, self.runtime, self._providers)

    async def receive(
        self, message: Adopt | Reload | Exited | Hurry | GetStatus
    ) -> SystemStatus | None:
        match message:
            case Adopt(subscription):
                self._adopt(subscription)
            case Reload(subscription_id):
                self.run_beside(self._reload, subscription_id)
            case Exited(address, cause) if address.startswith("subscription:"):
                self.run_beside(self._restart_subscription, address, cause)
            case Exited(address, cause):
                self.run_beside(self._restart_service, address, cause)
            case Hurry(connection, key):
                self.run_beside(self._hurry, connection, key)
            case GetStatus():
                return snapshot(self.runtime, self._ledger)
        return None

    def _adopt(self, state: Subscription) -> None:
        runtime = self.runtime
        if isinstance(child := runtime.subscriptions.get(state.id), SubscriptionActor):
            if child.state.revision >= state.revision:
                return
            child.stop()
        if not state.is_open:
            # Whoever committed this may have died before telling delivery.
            runtime.tell(DELIVERY, Revisit(state.id, state.caller.session_id))
        elif f"subscription:{state.id}" not in runtime.restarting:
            child = SubscriptionActor(runtime, self._providers, state)
            runtime.start(child, runtime.subscriptions, state.id)

    async def _reload(self, subscription_id: str) -> None:
        if state := await self._ask_store(subscriptions.load, subscription_id):
            self._adopt(state)
            kind = "progress" if state.is_open else "ended"
            self.runtime.host.changed(state.id, state.caller.session_id, kind)
        elif child := self.runtime.subscriptions.get(subscription_id):
            child.stop()

    async def _restart_subscription(self, address: str, cause: str) -> None:
        runtime, subscription_id = self.runtime, address.removeprefix("subscription:")
        state = await runtime.persistently(
            partial(apply, runtime, SUPERVISOR, subscription_id, Crashed(cause))
        )
        if state is not None and state.is_open:
            await runtime.clock.sleep(restart_delay(state.crashes))
        elif state is not None and state.crashed_at == state.ended_at:
            self._ledger.quarantined += 1
        runtime.restarting.discard(address)
        await self._reload(subscription_id)

    async def _restart_service(self, address: str, cause: str) -> None:
        runtime, crashes = self.runtime, self._ledger.of(address)
        crashes.count(cause, runtime.clock.monotonic())
        await runtime.clock.sleep(restart_delay(crashes.recent))
        runtime.restarting.discard(address)
        self._start_service(address)
        if address.startswith("poller:"):
            await self._remind_poller(address)

    def _start_service(self, address: str) -> None:
        """Pollers and quotas are not started here: their first user does that."""
        runtime = self.runtime
        if address == STORE:
            runtime.start(StoreActor(runtime, self._database), runtime.services, STORE)
        elif address == DELIVERY:
            runtime.start(DeliveryActor(runtime, self._providers), runtime.services, DELIVERY)

    async def _remind_poller(self, address: str) -> None:
        for count, child in enumerate(list(self.runtime.subscriptions.values()), 1):
            assert isinstance(child, SubscriptionActor)
            if any(poller_address(m.target.connection) == address for m in child.state.members):
                child.tell(Look())
            if count % CHUNK == 0:
                await asyncio.sleep(0)

    async def _hurry(self, connection: str, key: str) -> None:
        await self._respawn(await self._ask_store(subscriptions.open_on, connection, key))

    async def _reconcile_forever(self) -> None:
        while True:
            await self._reconcile()
            self._ledger.is_recovering = False
            await self.runtime.clock.sleep(RECONCILE_SECONDS)
            self.runtime.tell(DELIVERY, Recover())

    async def _reconcile(self) -> None:
        """Give each open subscription an actor, nearest deadline first, while there is room."""
        runtime = self.runtime
        rows = await self._ask_store(subscriptions.open_ids)
        missing = [row for row in rows if row[0] not in runtime.subscriptions]
        room = runtime.settings.limits.max_waits - len(runtime.subscriptions)
        soon = runtime.clock.now() + 2 * RECONCILE_SECONDS
        wanted = [
            each for rank, (each, deadline) in enumerate(missing) if rank < room or deadline < soon
        ]
        self._ledger.parked = len(missing) - len(wanted)
        await self._respawn(wanted)

    async def _respawn(self, ids: Sequence[str]) -> None:
        # Small steps, since a wake that falls due meanwhile waits for one at each of its commits.
        for start in range(0, len(ids), CHUNK):
            for state in await self._ask_store(subscriptions.load_all, ids[start : start + CHUNK]):
                if state.is_open:
                    self._adopt(state)

    async def _ask_store(self, operation: Any, *args: Any) -> Any:
        return await self.runtime.persistently(partial(self.runtime.query, operation, *args))
