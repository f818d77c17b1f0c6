"""Pins an issue by its UUID, and reads fifty issues in one request."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Batch,
    Caller,
    Context,
    CouldNotLook,
    Evaluation,
    Pin,
    RequestRefused,
)
from wakeon.adapters.first_looks import FirstLooks
from wakeon.adapters.linear import judging
from wakeon.adapters.linear.api import Hidden, Linear
from wakeon.adapters.linear.judging import LinearWatch, Reading
from wakeon.adapters.linear.payloads import STATE_TYPES, Issue, LinkedIssue, ResolvedIssue, User
from wakeon.adapters.linear.requests import (
    Assigned,
    IssueReference,
    LinearCondition,
    LinearConnection,
    StateReached,
    Unblocked,
)
from wakeon.adapters.memo import Memo
from wakeon.adapters.targets import check_allowed
from wakeon.messages.validation import suggest

_USER_SECONDS = 600


class LinearAdapter(Adapter[IssueReference, LinearCondition, LinearConnection]):
    """A Linear issue."""

    source = "linear"
    resource = IssueReference
    conditions = (Assigned, StateReached, Unblocked)
    settings = LinearConnection
    example: ClassVar = {
        "resource": {"issue": "ENG-123"},
        "condition": {"type": "state", "to": ["In Review"]},
    }
    batch_size = 50
    concurrency = 2

    def __init__(self, context: Context[LinearConnection]) -> None:
        super().__init__(context)
        self._linear = Linear(context)
        self._resolved = Memo[ResolvedIssue](context.now)
        self._users = Memo[Sequence[User]](context.now)
        self._first_looks = FirstLooks[Issue](context)

    async def pin(
        self, resource: IssueReference, condition: LinearCondition, caller: Caller
    ) -> Pin:
        began_at = self.context.now()
        issue = await self._resolve(resource.issue, caller)
        linked = isinstance(condition, Unblocked)
        pinned = judging.baseline(
            Reading(issue, await self._linear.relations(issue) if linked else None)
        )
        awaited = "be unblocked"
        if isinstance(condition, Assigned):
            user = await self._user(condition.to) if condition.to else None
            pinned["user"] = user and user.id
            awaited = "be reassigned" if condition.changed else "be assigned"
            awaited += f" to {user.name}" if user else ""
        elif isinstance(condition, StateReached):
            pinned["wanted"] = wanted = [_wanted_state(issue, name) for name in condition.to]
            names = " or ".join(each["name"] for each in wanted)
            awaited = f"reach {names}" if names else f"leave {issue.state.name}"
        self._first_looks.keep(issue.id, began_at, issue)
        return Pin(issue.id, f"{issue.identifier} to {awaited}", pinned, resource_type="issue")

    async def read_many(self, batch: Batch[IssueReference, LinearCondition]) -> Mapping[str, Any]:
        issues = {key: self._first_looks.serving(key, watches) for key, watches in batch.items()}
        unread = [key for key, issue in issues.items() if issue is None]
        # Relations cost seven times the rest, so only waits on blockers pay for them.
        for linked in (False, True):
            if keys := [key for key in unread if _needs_relations(batch[key]) == linked]:
                issues |= await self._linear.issues(keys, linked=linked)
        readings: dict[str, Reading | CouldNotLook] = {}
        for key, watches in batch.items():
            try:
                readings[key] = await self._complete(issues[key], watches)
            except CouldNotLook as error:
                readings[key] = error
        return readings

    def evaluate(self, watch: LinearWatch, snapshot: Reading) -> Evaluation:
        team = snapshot.issue.identifier.rpartition("-")[0]
        check_allowed(team, self.context.settings.teams, "teams", watch.caller)
        return judging.evaluate(watch, snapshot)

    async def close(self) -> None:
        await self._linear.close()

    async def _complete(self, issue: Issue | None, watches: Sequence[LinearWatch]) -> Reading:
        if issue is None:
            raise AccessDenied("the issue was deleted, or the token may no longer read all of it")
        relations = history = None
        if isinstance(issue, LinkedIssue) and _needs_relations(watches):
            relations = await self._linear.relations(issue)
        if any(judging.needs_history(watch, issue) for watch in watches):
            history = await self._linear.history(issue)
        return Reading(issue, relations, history)

    async def _resolve(self, reference: str, caller: Caller) -> ResolvedIssue:
        try:
            issue = await self._resolved.get(reference, lambda: self._linear.resolve(reference))
        except Hidden:
            raise RequestRefused(
                f"Linear has no issue {reference} that the token in {self._linear.variable} "
                "can see."
            ) from None
        check_allowed(issue.team.key, self.context.settings.teams, "teams", caller)
        if issue.trashed:
            raise RequestRefused(f"{issue.identifier} is in the trash.")
        return issue

    async def _user(self, wanted: str) -> User:
        users = await self._users.get(
            (self._linear.credential, wanted),
            lambda: self._linear.users(wanted),
            lambda found: _USER_SECONDS if len(found) == 1 else 0,
        )
        if len(users) != 1:
            problem = "Several people in Linear go" if users else "No one in Linear goes"
            raise RequestRefused(f"{problem} by `{wanted}`. Give an e-mail address, or `me`.")
        return users[0]


def _needs_relations(watches: Sequence[LinearWatch]) -> bool:
    return any(isinstance(watch.condition, Unblocked) for watch in watches)


def _wanted_state(issue: ResolvedIssue, given: str) -> dict[str, Any]:
    """One of the team's states by its name or id, or else any state of a type."""
    states = issue.team.states.nodes
    if given not in STATE_TYPES:
        for state in states:
            if _plain(given) in (_plain(state.name), _plain(state.id)):
                return state.model_dump()
    if (kind := _plain(given)) in STATE_TYPES:
        return {"id": None, "name": kind, "type": kind}
    valid = suggest(given, dict.fromkeys([*(state.name for state in states), *STATE_TYPES]))
    if any(_plain(state.name).startswith(f"{kind} ") for state in states):
        valid = f"Put a name that has spaces in quotes. {valid}"
    raise RequestRefused(f"The team {issue.team.key} has no state `{given}`. {valid}")


def _plain(name: str) -> str:
    words = name.casefold().replace("-", " ").replace("_", " ").replace("cancelled", "canceled")
    return " ".join(words.split())
