"""What an issue, as it was read, means for a wait. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wakeon.adapters.contract import (
    CouldNotLook,
    Evaluation,
    Invalidated,
    Pending,
    Satisfied,
    Watch,
)
from wakeon.adapters.linear.payloads import ABANDONED, CLOSED, Issue, Relation, Span, State
from wakeon.adapters.linear.requests import (
    Assigned,
    IssueReference,
    LinearCondition,
    StateReached,
)

LinearWatch = Watch[IssueReference, LinearCondition]


@dataclass(frozen=True)
class Reading:
    issue: Issue
    # Each is None unless a wait needed it.
    relations: Sequence[Relation] | None = None
    history: Sequence[Span] | None = None


def baseline(reading: Reading) -> dict[str, Any]:
    issue = reading.issue
    return {
        "updatedAt": issue.updated_at.timestamp(),
        "state": issue.state.model_dump(),
        "archived": issue.archived_at is not None,
        "holders": [each.id for each in (issue.assignee, issue.delegate) if each],
        "blockers": _blockers(reading.relations or ()),
    }


def needs_history(watch: LinearWatch, issue: Issue) -> bool:
    """A state can come and go between two reads, but not without an update."""
    if not isinstance(watch.condition, StateReached):
        return False
    examined: float = (watch.cursor or watch.pinned)["updatedAt"]
    return issue.updated_at.timestamp() != examined


def evaluate(watch: LinearWatch, reading: Reading) -> Evaluation:
    issue, condition = reading.issue, watch.condition
    if issue.updated_at.timestamp() < watch.pinned["updatedAt"]:
        raise CouldNotLook("Linear answered with an older copy of the issue")
    if issue.trashed:
        return Invalidated(f"{issue.identifier} was deleted", _facts(issue), "trashed")
    if isinstance(condition, Assigned):
        found = _assigned(watch, condition, issue)
    elif isinstance(condition, StateReached):
        found = _state(watch, reading)
    else:
        found = _unblocked(watch, reading)
    return (_overtaken(watch, issue) or found) if isinstance(found, Pending) else found


def _assigned(watch: LinearWatch, condition: Assigned, issue: Issue) -> Evaluation:
    holders = [(issue.assignee, "assigned"), (issue.delegate, "delegated")]
    for user, verb in holders:
        if user is None or (condition.changed and user.id in watch.pinned["holders"]):
            continue
        if watch.pinned["user"] in (None, user.id):
            summary = f"{issue.identifier} is {verb} to {user.name}"
            return Satisfied(summary, evidence=_facts(issue), version=user.id)
    held = " and ".join(f"{verb} to {user.name}" for user, verb in holders if user)
    return Pending(held or "not assigned", cursor={})


def _state(watch: LinearWatch, reading: Reading) -> Evaluation:
    issue, pinned = reading.issue, watch.pinned
    before, wanted = pinned["state"], pinned["wanted"]

    def counts(state: State) -> bool:
        if not wanted:
            # A move to another team gives a like state a new id.
            is_alike = (state.name, state.type) == (before["name"], before["type"])
            return state.id != before["id"] and not is_alike
        return any(
            each["type"] == state.type
            if each["id"] is None
            else each["id"] == state.id or each["name"].casefold() == state.name.casefold()
            for each in wanted
        )

    now, evidence = issue.state, _facts(issue) | {"previousState": before["name"]}
    if counts(now):
        moved = "is" if now.id == before["id"] else f"moved from {before['name']} to"
        return Satisfied(f"{issue.identifier} {moved} {now.name}", "neutral", evidence, now.id)
    for span in reading.history or ():
        began_at = span.started_at.timestamp()
        if began_at > pinned["updatedAt"] and span.state and counts(span.state):
            summary = f"{issue.identifier} passed through {span.state.name}, and is now {now.name}"
            evidence |= {"passedThrough": span.state.name}
            return Satisfied(summary, "neutral", evidence, now.id, occurred_at=began_at)
    cursor = watch.cursor or {"updatedAt": pinned["updatedAt"]}
    if reading.history is not None:
        cursor = {"updatedAt": issue.updated_at.timestamp()}
    return Pending(f"in {now.name}", cursor=cursor)


def _unblocked(watch: LinearWatch, reading: Reading) -> Evaluation:
    issue, relations = reading.issue, reading.relations
    assert relations is not None, "they are read for every such wait"
    blockers = _blockers(relations)
    known = {**(watch.cursor or watch.pinned)["blockers"], **blockers}
    # Of two relations to one issue, the one that blocks decides.
    ranked = sorted(relations, key=lambda each: (_clearance(each) is None, each.type == "blocks"))
    by_issue = {each.issue.id: each for each in ranked}
    table = [
        {"blocker": name, "state": _standing(by_issue.get(issue_id))}
        for issue_id, name in known.items()
    ]
    if blockers:
        progress = f"blocked by {', '.join(sorted(blockers.values()))}"
        return Pending(progress, {"table": table}, cursor={"blockers": known})
    cleared = ", ".join(f"{row['blocker']} {row['state']}" for row in table)
    summary = f"is no longer blocked: {cleared}" if cleared else "has no open blockers"
    evidence = _facts(issue) | {"cleared": table}
    return Satisfied(f"{issue.identifier} {summary}", evidence=evidence, version="unblocked")


def _overtaken(watch: LinearWatch, issue: Issue) -> Invalidated | None:
    """The issue was closed or archived since, so what is awaited will not come."""
    pinned, state = watch.pinned, issue.state
    # One finished state can lead to another, as Merged does to Released.
    may_follow = state.type not in ABANDONED and any(
        each["type"] == "completed" for each in pinned.get("wanted", ())
    )
    if state.type in CLOSED and state.type != pinned["state"]["type"] and not may_follow:
        return Invalidated(
            f"{issue.identifier} was closed as {state.name}", _facts(issue), state.id
        )
    if issue.archived_at and not pinned["archived"]:
        return Invalidated(f"{issue.identifier} was archived", _facts(issue), "archived")
    return None


def _blockers(relations: Sequence[Relation]) -> dict[str, str]:
    return {each.issue.id: each.issue.identifier for each in relations if not _clearance(each)}


def _clearance(relation: Relation) -> str | None:
    """Why a relation does not block."""
    if relation.issue.trashed:
        return "deleted"
    if relation.issue.state.type in CLOSED:
        return relation.issue.state.type
    return "unlinked" if relation.archived_at or relation.type != "blocks" else None


def _standing(relation: Relation | None) -> str:
    return "unlinked" if relation is None else _clearance(relation) or relation.issue.state.name


def _facts(issue: Issue) -> dict[str, Any]:
    holders = {"assignee": issue.assignee, "delegate": issue.delegate}
    return {
        "issue": issue.identifier,
        "title": issue.title,
        "url": issue.url,
        "state": issue.state.name,
        "stateType": issue.state.type,
        **{role: user.name for role, user in holders.items() if user},
    }
