"""`merged`, `closed` and `reopened`. Events show what happened between two reads."""

from typing import Any

from wakeon.adapters.contract import Evaluation, Invalidated, Pending, Satisfied, Watch
from wakeon.adapters.github.kind import held_for, label, seconds
from wakeon.adapters.github.payloads import Event, Pull
from wakeon.adapters.github.thread import Thread

QUEUE_EVENTS = ("added_to_merge_queue", "removed_from_merge_queue")
# A pull request also leaves the queue on its way to being merged.
_EJECTION_SECONDS = 30
_QUEUED_LOOK_SECONDS = 20


def merged(watch: Watch[Any, Any], thread: Thread) -> Evaluation:
    pull, name = thread.issue, label(watch.pinned)
    assert isinstance(pull, Pull)
    if thread.merged:
        by = pull.merged_by and pull.merged_by.login
        facts = {"sha": pull.head_sha, "mergeCommit": pull.merge_commit_sha, "by": by}
        return Satisfied(
            f"{name} was merged into {pull.base_ref}",
            "success",
            thread.evidence(watch, **facts),
            version="merged",
            event_id=f"merged:{pull.id}",
            occurred_at=seconds(pull.merged_at),
        )
    if pull.closed:
        return thread.ended_without(watch, "being merged")
    last = next((each for each in reversed(thread.events) if each.event in QUEUE_EVENTS), None)
    if last and last.event == "added_to_merge_queue":
        return Pending("in the merge queue", cursor={}, look_within=_QUEUED_LOOK_SECONDS)
    if last is None or last.id <= watch.pinned["lastEvent"]:
        return Pending("open")
    held, cursor = held_for(watch, last.id, thread.at)
    if held < _EJECTION_SECONDS:
        progress = "left the merge queue; checking whether it was merged"
        return Pending(progress, cursor=cursor, look_within=max(_EJECTION_SECONDS - held, 1))
    return Invalidated(
        f"{name} was removed from the merge queue, and is still open",
        thread.evidence(watch, reason="ejected", by=_actor(last), sha=pull.head_sha),
        version=str(last.id),
        event_id=f"event:{last.id}",
        occurred_at=seconds(last.created_at),
    )


def closed(watch: Watch[Any, Any], thread: Thread) -> Evaluation:
    closings = thread.events_since(watch, "closed")
    if not (thread.issue.closed or closings):
        return Pending("open")
    reason = thread.issue.state_reason if thread.issue.closed and not thread.merged else None
    summary = f"{label(watch.pinned)} was {thread.ending}"
    if reason:
        summary += f" as {reason.replace('_', ' ')}"
    if closings and thread.events_since(watch, "closed", "reopened")[-1].event == "reopened":
        summary += ", and has been reopened since"
    return _changed(watch, thread, summary, closings, stateReason=reason)


def reopened(watch: Watch[Any, Any], thread: Thread) -> Evaluation:
    if reopenings := thread.events_since(watch, "reopened"):
        summary = f"{label(watch.pinned)} was reopened"
        if thread.issue.closed:
            summary += f", and has been {thread.ending} since"
        return _changed(watch, thread, summary, reopenings)
    if thread.merged:
        return thread.ended_without(watch, "being reopened")
    if watch.pinned["closed"] and not thread.issue.closed:
        return _changed(watch, thread, f"{label(watch.pinned)} was reopened", [])
    return Pending("closed" if thread.issue.closed else "open, so it must be closed first")


def _changed(
    watch: Watch[Any, Any], thread: Thread, summary: str, events: list[Event], **facts: Any
) -> Satisfied:
    event = events[-1] if events else None
    return Satisfied(
        summary,
        "neutral",
        thread.evidence(watch, by=_actor(event), **facts),
        version=thread.issue.state,
        event_id=f"event:{event.id}" if event else None,
        occurred_at=seconds(event.created_at if event else thread.issue.closed_at),
    )


def _actor(event: Event | None) -> str | None:
    return event.actor.login if event and event.actor else None
