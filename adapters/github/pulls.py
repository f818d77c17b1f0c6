"""Finding a pull request, pinning its head, and noticing when that moves."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from wakeon.adapters.contract import Invalidated, Pending, RequestRefused, Watch
from wakeon.adapters.github.checks import listed
from wakeon.adapters.github.client import Forbidden, NotFound
from wakeon.adapters.github.kind import label
from wakeon.adapters.github.payloads import Issue, Pull
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repositories, Repository

# For a while after a push, a pull request can still show its previous head.
_HEAD_LAG_SECONDS = 120


async def resolve_branch(
    repositories: Repositories, repo: Repository, reference: Reference
) -> tuple[Repository, Reference]:
    """A branch stands for its pull request, here or in a fork's parent, and else for its tip."""
    assert reference.branch is not None
    bases = {repo.id: repo}
    with suppress(Forbidden, NotFound):
        if repo.parent:
            parent = await repositories.named(repo.parent)
            bases[parent.id] = parent
    pulls = [
        pull for base in bases.values() for pull in await base.pulls_from(repo, reference.branch)
    ]
    still_open = _at_most_one_open(pulls, reference.branch)
    if not still_open:
        # A branch's name gets reused, so a closed pull request counts only at the same commit.
        reference = replace(reference, sha=reference.sha or await repo.full_sha(reference.branch))
    for pull in still_open or (p for p in pulls if p.head_sha.startswith(reference.sha or "")):
        return bases[pull.repository.id], replace(reference, number=pull.number)
    return repo, reference


async def open_pull_at(repo: Repository, sha: str) -> int | None:
    """The number of the one open pull request that this commit heads."""
    with suppress(Forbidden, NotFound):
        pulls = await repo.pulls_with(sha)
        headed = [pull for pull in pulls if (pull.head_sha, pull.repository.id) == (sha, repo.id)]
        return next((pull.number for pull in _at_most_one_open(headed, sha[:7])), None)
    return None


def _at_most_one_open(pulls: list[Pull], subject: str) -> list[Pull]:
    """Each has rules of its own, so a guess could pass what the meant one would not."""
    still_open = [pull for pull in pulls if not pull.closed]
    if len(still_open) > 1:
        names = listed(f"{pull.repository.full_name}#{pull.number}" for pull in still_open)
        raise RequestRefused(f"{subject} has several open pull requests; name one: {names}")
    return still_open


async def issue_named(repo: Repository, number: int) -> Issue:
    try:
        return await repo.issue(number)
    except NotFound:
        # The repository itself was just read, so the usual advice about tokens would mislead.
        guess = f" It is a fork: did you mean {repo.parent}#{number}?" if repo.parent else ""
        raise RequestRefused(f"{repo.name} has no pull request or issue {number}.{guess}") from None


async def pull_named(repo: Repository, number: int) -> Pull:
    try:
        return await repo.pull(number)
    except NotFound:
        issue = await issue_named(repo, number)
    if issue.pull_request is not None:
        raise NotFound(f"{repo.name}#{number} is hidden from this token")
    raise RequestRefused(
        f"{repo.name}#{number} is an issue, and this condition needs a pull request. "
        "An issue can be `closed` or `reopened`, or get a `maintainer_reply`."
    )


def one_commit(*shas: str | None) -> str | None:
    given = sorted(filter(None, shas), key=len)
    if given and not given[-1].startswith(given[0]):
        raise RequestRefused("The resource and the condition name different commits; give one.")
    return given[-1] if given else None


async def pin_head(repo: Repository, pull: Pull, *wanted: str | None) -> dict[str, Any]:
    """The commit to wait on, and the head that the pull request shows while it catches up."""
    given = one_commit(*wanted)
    if given and pull.head_sha.startswith(given):
        return {"sha": pull.head_sha}
    tip = pull.head_sha if pull.closed else await repo.branch_tip(pull)
    if not given or (tip and tip.startswith(given)):
        sha = tip or pull.head_sha
    else:
        sha = await repo.full_sha(given)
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
