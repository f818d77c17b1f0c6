"""What one look does to one member: progress, backoff, or its end."""

from dataclasses import replace
from typing import Any

from wakeon.messages import backoff
from wakeon.messages.base import freeze, record, thaw
from wakeon.messages.evaluation import Evaluation, Pending, Satisfied
from wakeon.messages.settings import Settings
from wakeon.messages.subscription import Member, Outcome, Result
from wakeon.messages.text import bounded, one_line


@record
class Observed:
    """A read succeeded and was evaluated."""

    member: int
    evaluation: Evaluation
    # When the read began. Only one that began after the deadline can expire a wait.
    began_at: float
    # The read was the scheduled poll, not a first look or the answer to a hint.
    scheduled: bool = False
    # The adapter needs polling at all.
    polls: bool = True


@record
class Unobserved:
    """A read failed. That says nothing about the condition."""

    member: int
    error: str
    retry_at: float | None = None
    # The provider denied access, which ends the wait if it lasts.
    denied: bool = False


def after_look(member: Member, seen: Observed, now: float, settings: Settings) -> Member:
    """The member after a successful look: the same object if there is nothing to commit."""
    found = seen.evaluation
    if not isinstance(found, Pending):
        result = Result(
            outcome="satisfied" if isinstance(found, Satisfied) else "invalidated",
            summary=one_line(found.summary),
            at=now,
            verdict=found.verdict if isinstance(found, Satisfied) else "neutral",
            evidence=freeze(bounded(found.evidence or {})),
            version=one_line(found.version),
            event_id=found.event_id,
            occurred_at=found.occurred_at,
        )
        return Member(member.target, member.cursor, result.summary, result=result)

    member = _with_progress(member, found, seen, now, settings)
    if seen.began_at >= member.target.deadline:
        summary = f"Deadline passed: {member.progress}"
        return ended(member, "expired", summary, now, verified=True)
    if member.polls >= settings.limits.max_polls:
        summary = f"Stopped looking after {member.polls} polls: {member.progress}"
        return ended(member, "failed", summary, now)
    return member


def after_failed_look(member: Member, failed: Unobserved, now: float, settings: Settings) -> Member:
    polling = settings.polling
    pause = backoff.delay(member.errors, polling.base_seconds, polling.max_seconds)
    denied_since = None
    if failed.denied:
        denied_since = now if member.denied_since is None else member.denied_since
    member = replace(
        member,
        errors=min(member.errors + 1, backoff.MAX_LEVEL),
        error=one_line(failed.error),
        denied_since=denied_since,
        due_at=max(now + pause, failed.retry_at or now),
    )
    if denied_since is not None and now - denied_since >= settings.limits.access_grace_seconds:
        return ended(member, "failed", f"Access was lost: {member.error}", now)
    return member


def ended(member: Member, outcome: Outcome, summary: str, now: float, **facts: Any) -> Member:
    """End a member that has no answer from its provider, saying what was last seen."""
    last = {"lastSeen": member.progress, "lastError": member.error, "detail": thaw(member.detail)}
    evidence = facts | {name: value for name, value in last.items() if value}
    result = Result(outcome, one_line(summary), now, "neutral", freeze(evidence), member.version)
    return replace(member, result=result, due_at=None)


def _with_progress(
    member: Member, found: Pending, seen: Observed, now: float, settings: Settings
) -> Member:
    base, cap = settings.polling.base_seconds, settings.polling.max_seconds
    progress, version = one_line(found.progress), one_line(found.version)
    cursor = member.cursor if found.cursor is None else freeze(found.cursor)
    detail = freeze(found.detail and bounded(found.detail))
    changed = (progress, version) != (member.progress, member.version)

    level = member.level
    if changed:
        level = 0
    elif seen.scheduled and member.due_at is not None:
        level = backoff.next_level(level, base, cap)

    pause = backoff.delay(level, base, cap) if seen.polls else None
    if found.look_after is not None:
        pause = max(pause or 0, found.look_after)
    if found.look_within is not None:
        pause = min(pause or cap, max(found.look_within, 0))
    due_at = None if pause is None else now + pause

    # A hint that found nothing new keeps the schedule, so that a storm of them commits nothing.
    keeps_schedule = not (changed or seen.scheduled or member.errors)
    if keeps_schedule and due_at is not None and member.due_at is not None:
        # Under a second sooner is clock noise in an adapter's "look again at this instant".
        due_at = due_at if due_at < member.due_at - 1 else member.due_at
    if keeps_schedule and (cursor, detail, due_at) == (member.cursor, member.detail, member.due_at):
        return member
    polls = member.polls + seen.scheduled
    return Member(member.target, cursor, progress, detail, version, level, due_at, polls)
