"""Persist, then act: the one way in which a transition takes effect."""

from typing import NamedTuple

from wakeon.actors.runtime import DELIVERY, SUPERVISOR, Adopt, Reload, Runtime
from wakeon.messages.lifecycle import Deliver, Message, Withdraw, transition
from wakeon.messages.subscription import Subscription
from wakeon.persistence import subscriptions


class Revisit(NamedTuple):
    """To delivery: this subscription's wake changed, or may have, so ask the store."""

    subscription_id: str
    session_id: str


async def advance(
    runtime: Runtime, address: str, before: Subscription, message: Message
) -> Subscription | None:
    """Commit a transition and carry out its effect. None if the store holds a newer state."""
    after, effect = transition(before, message, runtime.clock.now(), runtime.settings)
    if after is before:
        return before
    if not await runtime.commit(address, subscriptions.save, before, after, effect):
        return None
    session_id = after.caller.session_id
    if isinstance(effect, Deliver):
        runtime.tell(DELIVERY, effect)
    elif isinstance(effect, Withdraw):
        runtime.tell(DELIVERY, Revisit(after.id, session_id))
    runtime.host.changed(after.id, session_id, _kind_of_change(before, after))
    return after


async def apply(
    runtime: Runtime, address: str, subscription_id: str, message: Message
) -> Subscription | None:
    """Change a subscription from outside its actor, which may be hung, dead or long finished.

    Returns the state that holds afterwards, or None if there is no such subscription.
    """
    lost_at = None
    try:
        while before := await runtime.query(subscriptions.load, subscription_id):
            # Losing at a revision that still stands means that the wake was claimed first.
            if before.revision == lost_at:
                return before
            if after := await advance(runtime, address, before, message):
                runtime.tell(SUPERVISOR, Adopt(after))
                return after
            lost_at = before.revision
    except BaseException:
        runtime.tell(SUPERVISOR, Reload(subscription_id))
        raise
    return None


def _kind_of_change(before: Subscription, after: Subscription) -> str:
    if after.status == before.status:
        return "progress"
    return {"active": "resumed", "paused": "paused", "cancelled": "cancelled"}.get(
        after.status, "ended"
    )
