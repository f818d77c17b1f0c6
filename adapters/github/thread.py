"""An issue or pull request as one read saw it."""

from dataclasses import dataclass, field
from typing import Any

from wakeon.adapters.contract import Invalidated, Watch
from wakeon.adapters.github.kind import label
from wakeon.adapters.github.payloads import Comment, Event, Issue, Permission, Pull, Review


@dataclass
class Thread:
    at: float
    issue: Issue
    events: list[Event]
    reviews: list[Review] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    inline: list[Comment] = field(default_factory=list)
    # By login. None where the token may not ask.
    roles: dict[str, Permission | None] = field(default_factory=dict)

    @property
    def merged(self) -> bool:
        return isinstance(self.issue, Pull) and self.issue.merged_at is not None

    @property
    def ending(self) -> str:
        return "merged" if self.merged else "closed"

    def events_since(self, watch: Watch[Any, Any], *kinds: str) -> list[Event]:
        baseline = watch.pinned["lastEvent"]
        return [event for event in self.events if event.id > baseline and event.event in kinds]

    def evidence(self, watch: Watch[Any, Any], **facts: Any) -> dict[str, Any]:
        facts = {
            "repo": watch.pinned["repo"],
            "number": self.issue.number,
            "url": self.issue.html_url,
            "state": self.ending if self.issue.closed else "open",
        } | facts
        return {name: value for name, value in facts.items() if value not in (None, [])}

    def ended_without(self, watch: Watch[Any, Any], what: str) -> Invalidated:
        return Invalidated(
            f"{label(watch.pinned)} was {self.ending} without {what}",
            self.evidence(watch, reason=self.ending, stateReason=self.issue.state_reason),
            version=self.ending,
        )
