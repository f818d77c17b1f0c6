"""What the four kinds of resource share: CI, threads, workflow runs and deployments."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from wakeon.adapters.contract import (
    Condition,
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    RequestRefused,
    Result,
    Satisfied,
    Watch,
)
from wakeon.adapters.github.client import NotFound
from wakeon.adapters.github.glance import Glances
from wakeon.adapters.github.pace import Pace
from wakeon.adapters.github.payloads import Pull
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repositories, Repository
from wakeon.adapters.github.requests import GitHubResource

C = TypeVar("C", bound=Condition)
S = TypeVar("S")

Watches = Sequence[Watch[GitHubResource, C]]

# For a while after a push, a pull request can still show its previous head.
_HEAD_LAG_SECONDS = 120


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


async def pull_named(repo: Repository, number: int) -> Pull:
    try:
        return await repo.pull(number)
    except NotFound:
        issue = await repo.issue(number)
    if issue.pull_request is not None:
        raise NotFound(f"{repo.name}#{number} is hidden from this token")
    raise RequestRefused(
        f"{repo.name}#{number} is an issue, and this condition needs a pull request. "
        "An issue can be `closed` or `reopened`, or get a `maintainer_reply`."
    )


async def pin_head(repo: Repository, pull: Pull, *wanted: str | None) -> dict[str, Any]:
    """The commit to wait on, and the head that the pull request shows while it catches up."""
    given = sorted(filter(None, wanted), key=len)
    if given and not given[-1].startswith(given[0]):
        raise RequestRefused("The resource and the condition name different commits; give one.")
    if given and pull.head_sha.startswith(given[-1]):
        return {"sha": pull.head_sha}
    tip = pull.head_sha if pull.closed else await repo.branch_tip(pull)
    if not given or (tip and tip.startswith(given[-1])):
        sha = tip or pull.head_sha
    else:
        sha = await repo.full_sha(given[-1])
    lagging = sha != pull.head_sha and tip in (sha, None)
    return {"sha": sha, "previousHead": pull.head_sha} if lagging else {"sha": sha}


def head_moved(watch: Watch[Any, Any], head: str, at: float) -> Pending | Invalidated | None:
    """What it means for a wait pinned to one commit that the pull request's head is `head`."""
    sha, pull = watch.pinned["sha"], label(watch.pinned)
    if head == sha:
        return None
    if head == watch.pinned.get("previousHead") and at - watch.registered_at < _HEAD_LAG_SECONDS:
        return Pending(f"{pull} does not show the push of {sha[:7]} yet", look_within=2)
    return Invalidated(
        f"{sha[:7]} is superseded: the head of {pull} is now {head[:7]}",
        {"reason": "superseded", "sha": sha, "head": head, "url": watch.pinned["url"]},
        version=head,
    )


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
