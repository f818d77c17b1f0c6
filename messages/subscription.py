"""The durable state of one wait. Fields named in comments as JSON hold frozen JSON text."""

from typing import Literal

from wakeon.messages.base import record
from wakeon.messages.evaluation import Verdict
from wakeon.messages.request import Caller

Outcome = Literal["satisfied", "invalidated", "expired", "failed"]
Status = Literal["active", "paused", "satisfied", "invalidated", "expired", "failed", "cancelled"]
GroupRule = Literal["all_satisfied", "all_settled", "first"]

_GROUP_TITLES = {
    "all_satisfied": "all of",
    "all_settled": "the end of all",
    "first": "the first of",
}


@record
class Target:
    """A condition on a resource, as it was pinned at registration. It never changes."""

    source: str
    connection: str
    resource_type: str
    resource_id: str
    resource: str  # JSON
    condition_type: str
    condition_version: int
    condition: str  # JSON
    pinned: str  # JSON
    title: str
    deadline: float


@record
class Result:
    """How one member ended."""

    outcome: Outcome
    summary: str
    at: float
    verdict: Verdict = "neutral"
    evidence: str = "{}"  # JSON
    version: str = ""
    event_id: str | None = None
    occurred_at: float | None = None


@record
class Member:
    """A target and how far its observation has come. A plain wait has one, a group several."""

    target: Target
    cursor: str = "null"  # JSON
    progress: str = ""
    detail: str = "null"  # JSON
    version: str = ""
    level: int = 0
    due_at: float | None = None
    polls: int = 0
    # Failed looks back off on their own count, so that an outage leaves `level` alone.
    errors: int = 0
    error: str | None = None
    denied_since: float | None = None
    result: Result | None = None


@record
class Subscription:
    id: str
    caller: Caller
    # Empty only when the stored row could not be read. Such a wait keeps its deadline.
    members: tuple[Member, ...]
    created_at: float
    deadline: float
    rule: GroupRule | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()
    status: Status = "active"
    # What the user has yet to agree to. The wait stays paused until they do.
    question: str | None = None
    revision: int = 1
    crashes: int = 0
    crashed_at: float | None = None
    ended_at: float | None = None

    @property
    def is_open(self) -> bool:
        return self.status in ("active", "paused")

    @property
    def title(self) -> str:
        if self.rule is not None:
            return f"{_GROUP_TITLES[self.rule]} {len(self.members)}"
        return self.members[0].target.title if self.members else "an unreadable wait"

    @property
    def source(self) -> str:
        if self.rule is not None:
            return "group"
        return self.members[0].target.source if self.members else "unknown"

    @property
    def backoff_level(self) -> int:
        return min((each.level for each in self.members if each.result is None), default=0)
