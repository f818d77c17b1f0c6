"""The arithmetic of a request budget that all waits on one credential share."""

from dataclasses import replace

from wakeon.messages.base import record

# Half of a window's budget may go at once. The rest is released evenly over the window, so that
# a rush of waits slows polling down and does not blind it until the reset.
_BURST_SHARE = 0.5
# After a pause, enough is released at once for a read of several requests to finish.
_RESUME_WITH = 20


@record
class Allowance:
    """What the provider is assumed to allow until its answers say otherwise."""

    limit: float
    window_seconds: float
    # The share that is left for the user's other tools.
    reserve: float = 0.2


@record
class QuotaState:
    name: str
    limit: float
    remaining: float
    resets_at: float
    paused_until: float = 0
    # Pauses since the last good answer.
    strikes: int = 0


def current(quota: QuotaState | None, name: str, allowance: Allowance, now: float) -> QuotaState:
    """The quota as it stands now: refilled if its window is over."""
    window_end = now + allowance.window_seconds
    if quota is None:
        return QuotaState(name, allowance.limit, allowance.limit, window_end)
    if now >= quota.resets_at:
        return replace(quota, remaining=quota.limit, resets_at=window_end)
    return quota


def available_at(
    quota: QuotaState, allowance: Allowance, cost: float, now: float, *, urgent: bool
) -> float:
    """When `cost` may be spent. Urgent work skips the pacing, never a pause or the reserve."""
    if quota.paused_until > now:
        return quota.paused_until
    usable = quota.limit * (1 - allowance.reserve)
    spare = quota.remaining - (quota.limit - usable) - cost
    if spare < 0:
        return quota.resets_at
    per_second = usable * (1 - _BURST_SHARE) / allowance.window_seconds
    unreleased = per_second * min(quota.resets_at - now, allowance.window_seconds)
    if urgent or spare >= unreleased:
        return now
    shortfall = unreleased - spare + min(_RESUME_WITH, usable / 4)
    return min(now + shortfall / per_second, quota.resets_at)
