"""What the four kinds of resource share: CI, threads, workflow runs and deployments."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from wakeon.adapters.contract import (
    Condition,
    Evaluation,
    Pending,
    Pin,
    Result,
    Satisfied,
    Watch,
)
from wakeon.adapters.github.glance import Glances
from wakeon.adapters.github.pace import Pace
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repositories, Repository
from wakeon.adapters.github.requests import GitHubResource

C = TypeVar("C", bound=Condition)
S = TypeVar("S")

Watches = Sequence[Watch[GitHubResource, C]]


class Kind(ABC, Generic[C, S]):
    """A key is `repository id/kind/subject`. Each kind reads its snapshot `S` through REST."""

    name: ClassVar[str]

    def __init__(self, repositories: Repositories, glances: Glances, pace: Pace) -> None:
        self.repositories, self.glances, self.pace = repositories, glances, pace
        self.now = repositories.client.now
        # Every key that has a wait, with whatever this kind keeps between two reads.
        self.watched: dict[str, Any] = {}

    @abstractmethod
    async def pin(self, repo: Repository, reference: Reference, condition: C) -> Pin: ...

    async def glance(self, batch: Mapping[str, Watches[C]]) -> Mapping[str, Any]:
        """A cheap look at many keys at once, handed to `read`, which may spare itself REST."""
        return {}

    @abstractmethod
    async def read(self, repo: Repository, key: str, watches: Watches[C], glance: Any) -> S: ...

    @abstractmethod
    def evaluate(self, watch: Watch[GitHubResource, C], snapshot: S) -> Evaluation: ...

    def moved_on(self, watch: Watch[GitHubResource, C], snapshot: S, result: Result) -> str | None:
        now = self.conclude(watch, snapshot)
        if isinstance(now, Pending):
            return now.progress
        outcome = ("satisfied", now.verdict) if isinstance(now, Satisfied) else ("invalidated", "")
        earlier = (result.outcome, result.verdict if result.outcome == "satisfied" else "")
        return None if (outcome, now.version) == (earlier, result.version) else now.summary

    def conclude(self, watch: Watch[GitHubResource, C], snapshot: S) -> Evaluation:
        """The evaluation, with no waiting for a second read to confirm it."""
        return self.evaluate(watch, snapshot)

    def repository(self, watch: Watch[GitHubResource, C]) -> Repository:
        pinned = watch.pinned
        return self.repositories.pinned(pinned["repoId"], pinned["repoNode"], pinned["repo"])

    def make_pin(
        self, repo: Repository, subject: object, title: str, notes: Sequence[str], **pinned: Any
    ) -> Pin:
        identity = {"repo": repo.name, "repoId": repo.id, "repoNode": repo.node_id}
        key = f"{repo.id}/{self.name}/{subject}"
        return Pin(key, title, identity | pinned, resource_type=self.name, notes=tuple(notes))


def held_for(watch: Watch[Any, Any], claim: object, at: float) -> tuple[float, dict[str, Any]]:
    """For how long reads have shown `claim` with no change, and the cursor that records it."""
    mark, cursor = digest(claim), watch.cursor or {}
    since = min(cursor["since"], at) if cursor.get("claim") == mark else at
    return at - since, {"claim": mark, "since": since}


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def label(pinned: Mapping[str, Any]) -> str:
    number = pinned.get("number")
    return f"{pinned['repo']}#{number}" if number else f"{pinned['repo']}@{pinned['sha'][:7]}"


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
