"""The subscription lifecycle. Every change of a subscription is made here and nowhere else.

    active <-> paused                       Pause, Resume, Confirm
    active, paused -> satisfied             Observed
                      invalidated           Observed
                      expired               Observed after the deadline, GraceOver
                      failed                Unobserved for too long, Fail, Crashed too often
                      cancelled             Cancel
    satisfied .. failed -> cancelled        Cancel, if the wake has not been claimed

`transition` returns the next state and what must follow from it. The caller commits the first,
comparing revisions, and only then carries out the second.
"""

import hashlib
import uuid
from dataclasses import replace
from typing import assert_never

from wakeon.messages import groups
from wakeon.messages.base import record, thaw, utc
from wakeon.messages.observation import Observed, Unobserved, after_failed_look, after_look, ended
from wakeon.messages.settings import Settings
from wakeon.messages.subscription import Member, Result, Subscription
from wakeon.messages.wake import Provenance, Wake

MAX_CRASHES = 5
CRASH_MEMORY_SECONDS = 600
# A result seen this soon after the deadline was found by the last look, and is on time.
_LATE_AFTER_SECONDS = 1


@record
class Pause:
    """Stop observing. The deadline still runs."""


@record
class Resume:
    """Observe again."""


@record
class Confirm:
    """The user agreed to a wait that needed their consent."""


@record
class Cancel:
    """End the wait with no Turn."""


@record
class GraceOver:
    """No last look succeeded for the members whose deadline came by `deadline`."""

    deadline: float


@record
class Fail:
    """A member may no longer be observed."""

    member: int
    reason: str


@record
class Crashed:
    """The subscription's actor died."""

    cause: str


Message = Observed | Unobserved | Pause | Resume | Confirm | Cancel | GraceOver | Fail | Crashed


@record
class Deliver:
    """Commit this wake together with the state, then offer it."""

    wake: Wake


@record
class Withdraw:
    """Commit the state only if the wake can still be taken back."""


Effect = Deliver | Withdraw
Transition = tuple[Subscription, Effect | None]


def transition(state: Subscription, message: Message, now: float, settings: Settings) -> Transition:
    """Return `state` itself when the message changes nothing."""
    if not state.is_open:
        if isinstance(message, Cancel) and state.status != "cancelled":
            return _next(state, status="cancelled"), Withdraw()
        return state, None

    match message:
        case Cancel():
            return _next(state, status="cancelled", question=None, ended_at=now), None
        case Pause():
            return (_next(state, status="paused") if state.status == "active" else state), None
        case Resume():
            resumable = state.status == "paused" and state.question is None
            return (_next(state, status="active") if resumable else state), None
        case Confirm():
            asked = state.question is not None
            return (_next(state, status="active", question=None) if asked else state), None
        case Observed() | Unobserved() | Fail():
            return _after_news(state, message, now, settings)
        case GraceOver():
            return _after_grace(state, message.deadline, now)
        case Crashed():
            return _after_crash(state, message.cause, now)
        case _:
            assert_never(message)


def is_observed(state: Subscription, member: Member, now: float) -> bool:
    """Whether to look at a member now. A paused wait still gets its last look."""
    if member.result is not None or state.question is not None:
        return False
    return state.status == "active" or (state.status == "paused" and now >= member.target.deadline)


def turn_id(subscription_id: str) -> str:
    """The id of the Turn that this subscription's wake leads."""
    digest = hashlib.blake2b(subscription_id.encode(), digest_size=16).digest()
    return str(uuid.UUID(bytes=digest, version=4))


def _after_news(
    state: Subscription, news: Observed | Unobserved | Fail, now: float, settings: Settings
) -> Transition:
    before = state.members[news.member]
    if not is_observed(state, before, now):
        return state, None
    if isinstance(news, Observed):
        after = after_look(before, news, now, settings)
    elif isinstance(news, Unobserved):
        after = after_failed_look(before, news, now, settings)
    else:
        # What was seen earlier may no longer be shown either.
        after = ended(Member(before.target), "failed", news.reason, now)
    if after is before:
        return state, None
    members = tuple(after if each is before else each for each in state.members)
    return _with_members(state, members, now)


def _after_grace(state: Subscription, deadline: float, now: float) -> Transition:
    if not state.members:
        summary = "Deadline passed; the stored wait could not be read, so nothing was observed"
        return _finish(state, (), Result("expired", summary, now, evidence='{"verified":false}'))

    def expire(member: Member) -> Member:
        if member.result is not None or member.target.deadline > deadline:
            return member
        cause = member.error or "the provider did not answer in time"
        if state.question is not None:
            cause = "the user never confirmed this wait"
        summary = f"Deadline passed, and the condition could not be checked: {cause}"
        return ended(member, "expired", summary, now, verified=False)

    members = tuple(map(expire, state.members))
    return (state, None) if members == state.members else _with_members(state, members, now)


def _after_crash(state: Subscription, cause: str, now: float) -> Transition:
    recent = state.crashed_at is not None and now - state.crashed_at < CRASH_MEMORY_SECONDS
    crashes = state.crashes + 1 if recent else 1
    if crashes < MAX_CRASHES:
        return _next(state, crashes=crashes, crashed_at=now), None
    summary = f"Quarantined: observing this wait crashed {crashes} times ({cause})"
    result = Result("failed", summary, now, evidence='{"quarantined":true}')
    return _finish(replace(state, crashes=crashes, crashed_at=now), state.members, result)


def _with_members(state: Subscription, members: tuple[Member, ...], now: float) -> Transition:
    if state.rule is None:
        result = members[0].result
    else:
        result = groups.combine(state.rule, members, state.deadline, now)
    if result is None:
        return _next(state, members=members), None
    return _finish(state, members, result)


def _finish(state: Subscription, members: tuple[Member, ...], result: Result) -> Transition:
    state = _next(state, members=members, status=result.outcome, question=None, ended_at=result.at)
    return state, Deliver(_wake(state, result))


def _next(state: Subscription, **changes: object) -> Subscription:
    return replace(state, revision=state.revision + 1, **changes)  # type: ignore[arg-type]


def _wake(state: Subscription, result: Result) -> Wake:
    target = state.members[0].target if state.members and state.rule is None else None
    answered = result.outcome in ("satisfied", "invalidated")
    # Both ids derive from the subscription's, so a restored backup cannot mint a second pair.
    return Wake(
        id=f"wake_{state.id}",
        subscription_id=state.id,
        session_id=state.caller.session_id,
        turn_id=turn_id(state.id),
        mode=state.caller.mode,
        outcome=result.outcome,
        verdict=result.verdict,
        reason=state.reason,
        summary=result.summary,
        evidence=thaw(result.evidence),
        resource_version=result.version,
        late=answered and result.at > state.deadline + _LATE_AFTER_SECONDS,
        notes=state.notes,
        provenance=Provenance(
            source=state.source,
            connection=target.connection if target else None,
            resource=target.resource_id if target else None,
            condition=target.condition_type if target else state.rule,
            title=state.title,
            caller=state.caller,
            registered_at=utc(state.created_at),
            ended_at=utc(result.at),
            occurred_at=None if result.occurred_at is None else utc(result.occurred_at),
        ),
    )
