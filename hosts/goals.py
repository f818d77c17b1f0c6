"""The rules that join waits to a Host's Goals.

Nothing is stored here. The Host passes its Goal as it stands, and acts on the answer in its own
transaction, so its state stays the only authority.
"""

from typing import Literal

from wakeon.hosts.modes import may_use, stricter
from wakeon.messages.base import Model
from wakeon.messages.wake import Busy, Refused, Wake
from wakeon.system import WaitSystem

__all__ = ["Goal", "Standing", "cancel_waits", "may_use", "obstacle", "standing", "stricter"]

Standing = Literal["ready", "waiting", "paused", "finished", "cleared", "exhausted"]


class Goal(Model):
    """A Session's current Goal. One that replaces it must have a new `id`."""

    id: str
    status: Literal["active", "paused", "finished", "cleared"] = "active"
    # Count only the Turns that the Goal started by itself, and no follow-up.
    iterations: int = 0
    max_iterations: int | None = None
    # Count every Turn, follow-ups included.
    tokens: int = 0
    token_budget: int | None = None

    @property
    def is_over_budget(self) -> bool:
        return self.token_budget is not None and self.tokens >= self.token_budget

    @property
    def is_out_of_iterations(self) -> bool:
        return self.max_iterations is not None and self.iterations >= self.max_iterations


def obstacle(wake: Wake, goal: Goal | None) -> Busy | Refused | None:
    """The answer that the Session's current Goal gives a wake, or None if it may be admitted.

    Ask only after looking for the wake's id: one that was admitted before stays admitted. A Goal
    that is out of iterations takes its wake, because a follow-up is not an iteration.
    """
    waited_for = wake.provenance.caller.goal_id
    if waited_for is None:
        return None
    if goal is None or goal.id != waited_for:
        return Refused("its Goal was cleared" if goal is None else "its Goal was replaced")
    if goal.status in ("finished", "cleared"):
        return Refused(f"its Goal was {goal.status}")
    if goal.is_over_budget:
        return Refused("its Goal has spent its token budget")
    return Busy("its Goal is paused") if goal.status == "paused" else None


async def standing(waits: WaitSystem, session_id: str, goal: Goal) -> Standing:
    """Start the Goal's next iteration only when this is `ready`.

    Ask after each Turn, on each `changed` call and at startup. It is read from the stored waits,
    so it holds across restarts.
    """
    if goal.status != "active":
        return goal.status
    if goal.is_over_budget:
        return "exhausted"
    # Any wake that is due goes first, or a Goal that never rests would keep it out for good.
    if any(view.goal_id == goal.id or not view.is_open for view in await waits.waiting(session_id)):
        return "waiting"
    return "exhausted" if goal.is_out_of_iterations else "ready"


async def cancel_waits(waits: WaitSystem, session_id: str, goal_id: str) -> None:
    """Stop observing for a Goal that is over. `obstacle` refuses any wake that gets past this."""
    for view in await waits.waiting(session_id, goal_id):
        await waits.cancel(view.subscription_id)
