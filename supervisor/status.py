"""The snapshot that answers `GetStatus`. It reads memory only, so nothing can hold it up."""

from itertools import chain, islice
from typing import Literal

from wakeon.actors.base import LoopActor
from wakeon.actors.delivery import DeliveryActor
from wakeon.actors.quota import QuotaActor
from wakeon.actors.runtime import DELIVERY, STORE, SUPERVISOR, Runtime
from wakeon.actors.store import StoreActor
from wakeon.actors.subscription import SubscriptionActor
from wakeon.messages.base import utc
from wakeon.messages.views import ActorStatus, QuotaStatus, SystemStatus
from wakeon.supervisor.ledger import Crashes, Ledger

SAMPLE = 20


def snapshot(runtime: Runtime, ledger: Ledger) -> SystemStatus:
    troubled_first = chain(runtime.crashed_before, runtime.handling, runtime.subscriptions.values())
    children = (a for a in troubled_first if isinstance(a, SubscriptionActor) and a.is_alive)
    # An actor can come up three times.
    sample = islice(dict.fromkeys(islice(children, 3 * SAMPLE)), SAMPLE)
    restarting = [each for each in runtime.restarting if each.startswith("subscription:")]
    services = sorted({*runtime.services, *runtime.restarting} - {SUPERVISOR, *restarting})

    store, delivery = runtime.services.get(STORE), runtime.services.get(DELIVERY)
    problem = store.problem if isinstance(store, StoreActor) else "The store is restarting."
    health: Literal["ok", "recovering", "degraded", "failed"]
    if ledger.failure is not None:
        health, problem = "failed", ledger.failure
    else:
        health = "degraded" if problem else "recovering" if ledger.is_recovering else "ok"
    delivering = delivery if isinstance(delivery, DeliveryActor) else None

    return SystemStatus(
        health=health,
        problem=problem,
        supervisor_restarts=ledger.of(SUPERVISOR).total,
        services=tuple(
            _status(each, runtime.services.get(each), ledger.services.get(each, Crashes()))
            for each in services
        ),
        subscription_count=len(runtime.subscriptions) + len(restarting),
        subscriptions=(
            *(_status(each, None, Crashes()) for each in restarting[:SAMPLE]),
            *(
                _status(each.address, each, Crashes(each.state.crashes), each.state.backoff_level)
                for each in sample
            ),
        ),
        backoff_levels=dict(sorted((+runtime.backoff_levels).items())),
        parked_count=ledger.parked,
        quarantined_count=ledger.quarantined,
        quotas=tuple(_quotas(runtime)),
        undelivered_count=delivering.undelivered_count if delivering else 0,
        undelivered=tuple(islice(delivering.undelivered(), SAMPLE)) if delivering else (),
    )


def _status(
    address: str, actor: LoopActor | None, crashes: Crashes, level: int | None = None
) -> ActorStatus:
    return ActorStatus(
        address=address,
        state="running" if actor else "restarting",
        restarts=crashes.total,
        mailbox=actor.mailbox_depth if actor else 0,
        last_crash=crashes.last_cause,
        backoff_level=level,
        notes=actor.describe() if actor else (),
    )


def _quotas(runtime: Runtime) -> list[QuotaStatus]:
    now = runtime.clock.now()
    return [
        QuotaStatus(
            name=quota.name,
            limit=quota.limit,
            remaining=quota.remaining if now < quota.resets_at else quota.limit,
            resets_at=utc(quota.resets_at),
            paused_until=utc(quota.paused_until) if quota.paused_until > now else None,
        )
        for actor in runtime.services.values()
        if isinstance(actor, QuotaActor) and (quota := actor.state)
    ]
