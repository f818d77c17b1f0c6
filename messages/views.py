"""Immutable snapshots for Hosts, tools and the terminal."""

from datetime import datetime
from typing import Any, Literal, Self

from wakeon.messages.base import Model, thaw, utc
from wakeon.messages.subscription import GroupRule, Member, Outcome, Status, Subscription
from wakeon.messages.wake import Delivery, StoredWake, Wake


class Registered(Model):
    """The wait is committed. Its result always comes as a wake, even if it already holds."""

    subscription_id: str
    status: Status
    title: str
    deadline: datetime
    # False when the key matched a wait that was registered earlier.
    created: bool
    # Put this to the user, then call `confirm` or `cancel`.
    question: str | None
    notes: tuple[str, ...]


class Cancellation(Model):
    subscription_id: str
    # False: too late, the wake was claimed and a Turn may start or have started.
    cancelled: bool


class MemberView(Model):
    source: str
    resource: str
    title: str
    last_seen: str
    detail: Any
    error: str | None
    outcome: Outcome | None

    @classmethod
    def of(cls, member: Member) -> Self:
        return cls(
            source=member.target.source,
            resource=member.target.resource_id,
            title=member.target.title,
            last_seen=member.progress,
            detail=thaw(member.detail),
            error=member.error,
            outcome=member.result.outcome if member.result else None,
        )


class WaitView(Model):
    subscription_id: str
    session_id: str
    goal_id: str | None
    host: str | None
    status: Status
    source: str
    rule: GroupRule | None
    title: str
    reason: str
    notes: tuple[str, ...]
    question: str | None
    last_seen: str
    error: str | None
    members: tuple[MemberView, ...]
    backoff_level: int
    next_look_at: datetime | None
    registered_at: datetime
    deadline: datetime
    wake: Wake | None
    delivery: Delivery | None
    # Why the wake has not been admitted.
    held: str | None

    @property
    def is_open(self) -> bool:
        return self.status in ("active", "paused")

    @classmethod
    def of(cls, state: Subscription, stored: StoredWake | None) -> Self:
        watched = [each for each in state.members if each.result is None and state.is_open]
        due = [each.due_at for each in watched if each.due_at and state.status == "active"]
        errors = [each.error for each in watched if each.error]
        if stored is not None:
            last_seen = stored.wake.summary
        elif state.rule is not None:
            done = sum(each.result is not None for each in state.members)
            last_seen = f"{done} of {len(state.members)} ended"
        elif state.members:
            last_seen = state.members[0].progress
        else:
            last_seen, errors = "", ["the stored wait cannot be read; it is parked"]
        return cls(
            subscription_id=state.id,
            session_id=state.caller.session_id,
            goal_id=state.caller.goal_id,
            host=state.caller.host,
            status=state.status,
            source=state.source,
            rule=state.rule,
            title=state.title,
            reason=state.reason,
            notes=state.notes,
            question=state.question,
            last_seen=last_seen,
            error=errors[0] if errors else None,
            members=tuple(map(MemberView.of, state.members)),
            backoff_level=state.backoff_level,
            next_look_at=utc(min(due)) if due else None,
            registered_at=utc(state.created_at),
            deadline=utc(state.deadline),
            wake=stored.wake if stored else None,
            delivery=stored.delivery if stored else None,
            held=stored.held if stored else None,
        )


class Change(Model):
    """A committed change, for a UI. It only means "look again": a crash can swallow one."""

    subscription_id: str
    session_id: str
    kind: Literal["registered", "progress", "paused", "resumed", "cancelled", "ended", "delivery"]


class ActorStatus(Model):
    address: str
    state: Literal["running", "restarting"]
    restarts: int
    mailbox: int
    last_crash: str | None = None
    backoff_level: int | None = None
    notes: tuple[str, ...] = ()


class QuotaStatus(Model):
    name: str
    limit: float
    remaining: float
    resets_at: datetime
    paused_until: datetime | None


class UndeliveredWake(Model):
    subscription_id: str
    session_id: str
    delivery: Delivery
    attempts: int
    held: str | None


class SystemStatus(Model):
    """The reply to `GetStatus`. Its lists are samples, troubled entries first; counts are exact."""

    health: Literal["ok", "recovering", "degraded", "failed"]
    problem: str | None
    supervisor_restarts: int
    services: tuple[ActorStatus, ...]
    subscription_count: int
    subscriptions: tuple[ActorStatus, ...]
    backoff_levels: dict[int, int]
    # Open waits beyond `max_waits`, which get an actor when there is room or their deadline nears.
    parked_count: int
    quarantined_count: int
    quotas: tuple[QuotaStatus, ...]
    undelivered_count: int
    undelivered: tuple[UndeliveredWake, ...]
