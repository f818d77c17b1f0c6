"""Pins and reads issues and pull requests, for every condition but CI."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from wakeon.adapters.contract import (
    Condition,
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    RequestRefused,
    Watch,
)
from wakeon.adapters.github import glance, remarks, states
from wakeon.adapters.github.client import Deleted
from wakeon.adapters.github.kind import Kind, Watches, digest, label
from wakeon.adapters.github.payloads import Issue, Pull
from wakeon.adapters.github.pulls import issue_named, pin_head, pull_named
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repository
from wakeon.adapters.github.requests import Approved, GitHubResource, MaintainerReply, Reviewed
from wakeon.adapters.github.thread import Thread

# Below this, REST is free while nothing changes. Above it, serial requests take too long, and
# busy repositories spoil the ETags of their pull requests.
GLANCE_ABOVE = 50
# REST still reads what GraphQL shows as unchanged, in case a glance misses something.
_VERIFY_AFTER_SECONDS, _VERIFY_ONE_EVERY_SECONDS = 600, 10
_OVERLAP = timedelta(minutes=1)

# For each condition: how it is evaluated, and how its title begins.
_CONDITIONS: dict[str, tuple[Callable[[Any, Thread], Evaluation], str]] = {
    "merged": (states.merged, "merge of"),
    "closed": (states.closed, "closing of"),
    "reopened": (states.reopened, "reopening of"),
    "review": (remarks.review, "a review of"),
    "approved": (remarks.approved, "approval of"),
    "maintainer_reply": (remarks.maintainer_reply, "a reply on"),
}


@dataclass(frozen=True)
class Gone:
    reason: str
    url: str | None = None


@dataclass(frozen=True)
class Reading:
    thread: Thread | Gone
    interval: float = 0


@dataclass(frozen=True)
class LastRead:
    """What REST showed, which stands for as long as the glance stays the same."""

    mark: str
    watches: frozenset[str]
    thread: Thread
    # Just after a change, REST may lag and the glance may miss another in the same second.
    reliable: bool


class Threads(Kind[Condition, Reading]):
    name = "thread"

    async def pin(self, repo: Repository, reference: Reference, condition: Condition) -> Pin:
        if reference.branch and not reference.number:
            raise RequestRefused(
                f"The branch {reference.branch} of {repo.name} has no open pull request. "
                "Open one, or name the pull request."
            )
        if (number := reference.number) is None:
            raise RequestRefused(f"`{condition.type}` needs a pull request's or issue's `number`.")
        issue = await _issue_or_pull(repo, number, condition)
        pinned: dict[str, Any] = {
            "id": issue.id,
            "number": number,
            "url": issue.html_url,
            "pull": isinstance(issue, Pull),
            "closed": issue.closed,
        }
        if _needs_events(condition):
            pinned["lastEvent"] = max((event.id for event in await repo.events(number)), default=0)
        notes = []
        if isinstance(condition, Reviewed | Approved | MaintainerReply):
            pinned["user"] = await self.repositories.viewer()
            pinned |= await _baseline(repo, issue, condition)
            if not isinstance(condition, Reviewed):
                notes += await _recognition(repo, pinned["user"] or issue.author, condition)
        if isinstance(condition, Approved) and isinstance(issue, Pull):
            pinned |= await pin_head(repo, issue, reference.sha, condition.sha)
        title = f"{_CONDITIONS[condition.type][1]} {repo.name}#{number}"
        return self.make_pin(repo, number, title, notes, **pinned)

    async def glance(self, batch: Mapping[str, Watches[Condition]]) -> Mapping[str, Any]:
        if len(self.watched) <= GLANCE_ABOVE:
            return {}
        subjects = {
            key: {"repo": watch.pinned["repoNode"], "number": watch.pinned["number"]}
            for key, (watch, *_) in batch.items()
        }
        return await self.glances.ask(glance.THREAD, subjects)

    async def read(
        self, repo: Repository, key: str, watches: Watches[Condition], glance: Any
    ) -> Reading:
        last: LastRead | None = self.watched.get(key)
        served, now = frozenset(watch.id for watch in watches), self.now()
        same = bool(glance and last and last.mark == digest(glance) and served <= last.watches)
        settled = not any(watch.cursor or watch.deadline <= now for watch in watches)
        patience = len(self.watched) * _VERIFY_ONE_EVERY_SECONDS + _VERIFY_AFTER_SECONDS
        if last and same and settled and last.reliable and 0 <= now - last.thread.at < patience:
            return Reading(last.thread)
        try:
            thread = await self._read(repo, watches)
        except Deleted:
            thread = Gone("deleted")
        if glance and isinstance(thread, Thread):
            self.watched[key] = LastRead(digest(glance), served, thread, reliable=same)
        # Without a token a 304 costs as much as any answer.
        paced = repo.client.anonymous
        return Reading(thread, self.pace.interval(key, "core", hurried=True) if paced else 0)

    def evaluate(self, watch: Watch[GitHubResource, Condition], snapshot: Reading) -> Evaluation:
        thread = snapshot.thread
        if isinstance(thread, Gone):
            summary = f"{label(watch.pinned)} was {thread.reason}"
            summary += f" to {thread.url}" if thread.url else ""
            return Invalidated(summary, {"reason": thread.reason, "url": thread.url}, thread.reason)
        found = _CONDITIONS[watch.condition.type][0](watch, thread)
        if isinstance(found, Pending) and snapshot.interval:
            return replace(found, look_after=snapshot.interval, look_within=None)
        return found

    async def _read(self, repo: Repository, watches: Watches[Condition]) -> Thread | Gone:
        pinned, at = watches[0].pinned, self.now()
        number, is_pull = pinned["number"], pinned["pull"]
        # Events, then state, then remarks: what led to a state is then always in the same read.
        wanted = any(_needs_events(watch.condition) for watch in watches)
        events = sorted(await repo.events(number), key=lambda event: event.id) if wanted else []
        issue = await (repo.pull(number) if is_pull else repo.issue(number))
        if issue.id != pinned["id"] or issue.number != number:
            return Gone("transferred", issue.html_url)
        thread = Thread(at, issue, events)

        def asking(*conditions: type[Condition]) -> Watches[Condition]:
            return [watch for watch in watches if isinstance(watch.condition, conditions)]

        if is_pull and asking(Reviewed, Approved, MaintainerReply):
            thread.reviews = await repo.reviews(number)
        reviewed = [watch for watch in asking(Reviewed) if remarks.new_reviews(watch, thread)]
        if listening := [*asking(MaintainerReply), *reviewed]:
            since = min(watch.pinned["since"] for watch in listening)
            thread.comments = await repo.comments(number, since) if asking(MaintainerReply) else []
            thread.inline = await repo.inline_comments(number, since) if is_pull else []
        for login in {name for watch in watches for name in remarks.needing_roles(watch, thread)}:
            thread.roles[login] = await repo.role(login)
        return thread


def _needs_events(condition: Condition) -> bool:
    return not isinstance(condition, Reviewed | Approved)


async def _issue_or_pull(repo: Repository, number: int, condition: Condition) -> Issue:
    if condition.type in ("merged", "review", "approved"):
        return await pull_named(repo, number)
    issue = await issue_named(repo, number)
    if issue.pull_request is not None:
        return await repo.pull(number)
    if f"/{repo.name}/issues/{number}".lower() not in issue.html_url.lower():
        raise RequestRefused(f"{repo.name}#{number} was transferred; wait on {issue.html_url}")
    return issue


async def _baseline(repo: Repository, issue: Issue, condition: Condition) -> dict[str, Any]:
    """What has been said so far. `since` is on GitHub's clock, and ids cover the overlap."""
    is_pull = isinstance(issue, Pull)
    since = f"{issue.updated_at - _OVERLAP:%Y-%m-%dT%H:%M:%SZ}"
    reviews = await repo.reviews(issue.number) if is_pull else []
    comments = []
    if isinstance(condition, MaintainerReply):
        comments += await repo.comments(issue.number, since)
        comments += await repo.inline_comments(issue.number, since) if is_pull else []
    return {
        "since": since,
        "reviews": [review.id for review in remarks.submitted(reviews)],
        "comments": remarks.identities(comments),
    }


async def _recognition(
    repo: Repository, login: str | None, condition: Approved | MaintainerReply
) -> list[str]:
    """Say so if the token cannot ask for roles, or refuse if nothing else would do."""
    role = condition.role if isinstance(condition, Approved) else "write"
    if condition.logins or role == "any" or await repo.role(login or "ghost"):
        return []
    if role != "write":
        raise RequestRefused(
            f"Only a token with push access to {repo.name} can tell who has the role `{role}`. "
            "Name the reviewers in `logins`."
        )
    return [
        "This token cannot read roles, so maintainers are recognised by association (owner, member "
        "or collaborator). That misses private members of an organisation; `logins` is exact."
    ]
