"""Before a wake that was held back is claimed, check whether the world has moved on."""

import asyncio

from wakeon.actors.poller import Poison, PollerActor, Recheck
from wakeon.actors.providers import Providers
from wakeon.actors.runtime import Runtime
from wakeon.adapters.contract import CouldNotLook
from wakeon.messages.subscription import Subscription
from wakeon.messages.text import one_line
from wakeon.messages.wake import Wake
from wakeon.persistence import subscriptions

_RECHECK_SECONDS = 15
_FRESH_SECONDS = 5
_STALE = "Stale: "


def is_held_back(wake: Wake, now: float) -> bool:
    return now - wake.provenance.ended_at.timestamp() > _FRESH_SECONDS


async def refreshed(runtime: Runtime, providers: Providers, wake: Wake) -> Wake:
    """The wake, marked stale if its result no longer holds or cannot be confirmed."""
    state = await runtime.query(subscriptions.load, wake.subscription_id)
    if state is None:
        return wake
    doubts = [
        await _doubt(runtime, providers, state, position) for position in range(len(state.members))
    ]
    notes = [note for note in wake.notes if not note.startswith(_STALE)]
    notes += [one_line(_STALE + doubt) for doubt in doubts if doubt]
    return wake.model_copy(update={"stale": any(doubts), "notes": tuple(notes)})


async def _doubt(
    runtime: Runtime, providers: Providers, state: Subscription, position: int
) -> str | None:
    member = state.members[position]
    title, result = member.target.title, member.result
    if result is None or result.outcome not in ("satisfied", "invalidated"):
        return None
    try:
        adapter, watch = providers.watch(state, position)
        if adapter.lasting:
            return None
        if denial := runtime.host.denies_observing(watch):
            raise CouldNotLook(denial)
        if (poller := PollerActor.reach(runtime, adapter)) is None:
            raise CouldNotLook("its poller is restarting")
        recheck = Recheck(watch, runtime.loop.create_future())
        poller.tell(recheck)
        async with asyncio.timeout(None) as limit:
            timer = runtime.clock.call_later(_RECHECK_SECONDS, limit.reschedule, 0)
            try:
                snapshot = await recheck.done
            finally:
                runtime.clock.cancel(timer)
        if isinstance(snapshot, CouldNotLook | Poison):
            raise snapshot.error if isinstance(snapshot, Poison) else snapshot
        change = adapter.moved_on(watch, snapshot, result)
    except Exception as error:
        cause = str(error) if isinstance(error, CouldNotLook) else type(error).__name__
        return f"{title} could not be checked again after this wake was held back: {cause}"
    return change and f"{title} has changed since this result: {change}"
