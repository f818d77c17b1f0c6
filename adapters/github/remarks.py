"""`review`, `approved` and `maintainer_reply`: who said something, and whether it counts."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from wakeon.adapters.contract import Evaluation, Pending, Satisfied, Verdict, Watch
from wakeon.adapters.github.checks import listed
from wakeon.adapters.github.kind import label, seconds
from wakeon.adapters.github.payloads import Comment, Pull, Remark, Review
from wakeon.adapters.github.pulls import head_moved
from wakeon.adapters.github.requests import Approved, GitHubResource, MaintainerReply, Reviewed
from wakeon.adapters.github.thread import Thread

_RANKS = {"write": 1, "maintain": 2, "admin": 3}
_INSIDERS = frozenset({"OWNER", "MEMBER", "COLLABORATOR"})
_VERDICTS: dict[str, Verdict] = {"APPROVED": "success", "CHANGES_REQUESTED": "failure"}
_MAX_QUOTED, _MAX_BODY = 20, 4_000


def review(watch: Watch[GitHubResource, Reviewed], thread: Thread) -> Evaluation:
    logins = watch.condition.logins
    reviews = [
        each
        for each in new_reviews(watch, thread)
        if (_among(each, logins) if logins else not _among(each, [watch.pinned["user"]]))
    ]
    if not reviews:
        if thread.issue.closed:
            return thread.ended_without(watch, "a new review")
        return Pending("no new review" + (f" from {listed(logins)}" if logins else ""))
    states = {each.state for each in _opinions(reviews)}
    state = next((s for s in ("CHANGES_REQUESTED", "APPROVED") if s in states), "COMMENTED")
    ids = {each.id for each in reviews}
    inline = [comment for comment in thread.inline if comment.pull_request_review_id in ids]
    who = listed(f"{_login(each)} ({each.state.lower().replace('_', ' ')})" for each in reviews)
    return Satisfied(
        f"{label(watch.pinned)} was reviewed by {who}",
        _VERDICTS.get(state, "neutral"),
        thread.evidence(watch, reviews=_quoted(reviews), comments=_quoted(inline)),
        version=str(reviews[-1].id),
        event_id=f"review:{reviews[0].id}",
        occurred_at=seconds(reviews[0].submitted_at),
    )


def approved(watch: Watch[GitHubResource, Approved], thread: Thread) -> Evaluation:
    condition, sha, pull = watch.condition, watch.pinned["sha"], thread.issue
    assert isinstance(pull, Pull)
    if moved := head_moved(watch, pull.head_sha, thread.at):
        return moved
    opinions = _opinions(thread.reviews)
    counted = [each for each in opinions if _counts(each, condition.logins, condition.role, thread)]
    approvals = [each for each in counted if each.state == "APPROVED" and each.commit_id == sha]
    objections = [each for each in counted if each.state == "CHANGES_REQUESTED"]
    if len(approvals) >= condition.needed and not objections:
        basis = _basis(approvals, condition.logins, condition.role, thread)
        last = max(approvals, key=_when)
        return Satisfied(
            f"{label(watch.pinned)} was approved at {sha[:7]} by {_logins(approvals)}{_by(basis)}",
            "success",
            thread.evidence(watch, sha=sha, basis=basis, approvals=_quoted(approvals)),
            version=sha,
            event_id=f"review:{last.id}",
            occurred_at=seconds(last.submitted_at),
        )
    if pull.closed:
        return thread.ended_without(watch, "the approvals")
    parts = [f"{len(approvals)} of {condition.needed} approvals of {sha[:7]}"]
    if objections:
        parts.append(f"changes requested by {_logins(objections)}")
    if earlier := [each for each in counted if each.state == "APPROVED" and each.commit_id != sha]:
        parts.append(f"{_logins(earlier)} approved another commit")
    if others := [each for each in opinions if each.state == "APPROVED" and each not in counted]:
        parts.append(f"approvals that do not count: {_logins(others)}")
    return Pending("; ".join(parts))


def maintainer_reply(watch: Watch[GitHubResource, MaintainerReply], thread: Thread) -> Evaluation:
    logins, remarks = watch.condition.logins, new_replies(watch, thread)
    if replies := [each for each in remarks if _counts(each, logins, "write", thread)]:
        basis = _basis(replies, logins, "write", thread)
        return Satisfied(
            f"{_logins(replies)} replied on {label(watch.pinned)}{_by(basis)}",
            "neutral",
            thread.evidence(watch, basis=basis, replies=_quoted(replies)),
            version=str(replies[-1].id),
            event_id=f"reply:{replies[0].id}",
            occurred_at=_when(replies[0]),
        )
    if thread.issue.closed and (not watch.pinned["closed"] or thread.events_since(watch, "closed")):
        return thread.ended_without(watch, "a reply")
    progress = f"no reply from {listed(logins) or 'a maintainer'}"
    if not remarks:
        return Pending(progress)
    unmatched = [
        {"login": _login(each), "association": each.author_association, "url": each.html_url}
        for each in remarks[-_MAX_QUOTED:]
    ]
    return Pending(f"{progress}; others replied: {_logins(remarks)}", {"unmatched": unmatched})


def new_reviews(watch: Watch[Any, Any], thread: Thread) -> list[Review]:
    """A draft keeps its id when it is submitted, so the baseline is a set and not a highest id."""
    seen = set(watch.pinned["reviews"])
    return sorted((r for r in submitted(thread.reviews) if r.id not in seen), key=_when)


def new_replies(watch: Watch[Any, Any], thread: Thread) -> list[Comment | Review]:
    """What was said since registration, leaving out bots and the waiting user unless named."""
    pinned, reviews = watch.pinned, new_reviews(watch, thread)
    since, seen = datetime.fromisoformat(pinned["since"]), set(pinned["comments"])
    drafts = {each.id for each in thread.reviews if each.state == "PENDING"}
    just_submitted = {each.id for each in reviews}
    comments = [
        each
        for each in (*thread.comments, *thread.inline)
        if each.pull_request_review_id not in drafts
        if each.pull_request_review_id in just_submitted
        or (each.created_at >= since and _identity(each) not in seen)
    ]
    # An inline reply comes wrapped in a review with nothing to say.
    wrappers = {each.pull_request_review_id for each in comments}
    spoken = [r for r in reviews if r.body or r.state != "COMMENTED" or r.id not in wrappers]
    remarks: list[Comment | Review] = [*comments, *spoken]
    return [
        each
        for each in sorted(remarks, key=_when)
        if _among(each, watch.condition.logins)
        or (each.user and each.user.type != "Bot" and not _among(each, [pinned["user"]]))
    ]


def needing_roles(watch: Watch[Any, Any], thread: Thread) -> set[str]:
    """The logins whose role this wait depends on."""
    remarks: Sequence[Remark] = ()
    if isinstance(watch.condition, MaintainerReply) and not watch.condition.logins:
        remarks = new_replies(watch, thread)
    if isinstance(watch.condition, Approved) and not watch.condition.logins:
        remarks = _opinions(thread.reviews) if watch.condition.role != "any" else ()
    return {each.user.login for each in remarks if each.user}


def submitted(reviews: Iterable[Review]) -> list[Review]:
    return [each for each in reviews if each.state != "PENDING"]


def identities(comments: Iterable[Comment]) -> list[str]:
    return [_identity(comment) for comment in comments]


def _identity(comment: Comment) -> str:
    return f"{'inline' if comment.path else 'comment'} {comment.id}"


def _opinions(reviews: Iterable[Review]) -> list[Review]:
    """Each reviewer's last word. A mere comment changes nothing."""
    latest = {
        each.user.login: each
        for each in sorted(reviews, key=_when)
        if each.user and each.state in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
    }
    return list(latest.values())


def _counts(remark: Remark, logins: Sequence[str], role: str, thread: Thread) -> bool:
    if logins or role == "any":
        return not logins or _among(remark, logins)
    if (held := thread.roles.get(_login(remark))) is None:
        return role == "write" and remark.author_association in _INSIDERS
    rank = max(_RANKS.get(held.permission, 0), _RANKS.get(held.role_name or "", 0))
    return rank >= _RANKS[role]


def _basis(remarks: Sequence[Remark], logins: Sequence[str], role: str, thread: Thread) -> str:
    if logins or role == "any":
        return "logins" if logins else "anyone"
    return "role" if all(thread.roles.get(_login(each)) for each in remarks) else "association"


def _by(basis: str) -> str:
    return f" (recognised by {basis})" if basis in ("role", "association") else ""


def _among(remark: Remark, logins: Iterable[str | None]) -> bool:
    return remark.user is not None and _login(remark).lower() in {n.lower() for n in logins if n}


def _login(remark: Remark) -> str:
    return remark.user.login if remark.user else "a deleted user"


def _logins(remarks: Iterable[Remark]) -> str:
    return listed(map(_login, remarks))


def _when(remark: Comment | Review) -> float:
    return seconds(remark.created_at if isinstance(remark, Comment) else remark.submitted_at) or 0


def _quoted(remarks: Sequence[Comment | Review]) -> list[dict[str, Any]]:
    quoted = []
    for each in remarks[:_MAX_QUOTED]:
        facts = {"login": _login(each), "body": (each.body or "")[:_MAX_BODY], "url": each.html_url}
        if isinstance(each, Review):
            facts |= {"state": each.state, "sha": each.commit_id or ""}
        else:
            facts["path"] = each.path or ""
        quoted.append({name: value for name, value in facts.items() if value})
    return quoted
