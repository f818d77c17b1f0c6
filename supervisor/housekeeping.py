"""Prune finished rows, and what adapters keep on disk."""

from contextlib import suppress

from wakeon.actors.log import warn
from wakeon.actors.providers import Providers
from wakeon.actors.runtime import SUPERVISOR, Runtime
from wakeon.messages.errors import StoreUnavailable
from wakeon.persistence import pruning

# Soon enough that a short-lived daemon gets to it, and late enough not to slow a restart.
_FIRST_PRUNE_SECONDS = 20
PRUNE_SECONDS = 3_600


async def prune_forever(runtime: Runtime, providers: Providers) -> None:
    retention = runtime.settings.limits.retention_seconds
    await runtime.clock.sleep(_FIRST_PRUNE_SECONDS)
    while True:
        with suppress(StoreUnavailable):
            now = runtime.clock.now()
            horizon = await runtime.query(pruning.horizon, now, retention)
            while await runtime.commit(SUPERVISOR, pruning.prune, now - retention, horizon):
                pass
            for adapter in providers.in_use():
                try:
                    await runtime.bounded(PRUNE_SECONDS, adapter.prune(horizon))
                except Exception as error:
                    warn("prune_failed", error, source=adapter.source)
        await runtime.clock.sleep(min(PRUNE_SECONDS, max(retention, 1)))
