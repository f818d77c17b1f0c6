"""What a request for GitHub may say."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from wakeon.adapters.contract import Condition, Resource
from wakeon.adapters.github.checks import SETTLE_SECONDS
from wakeon.adapters.github.references import (
    SHA,
    Reference,
    parse_reference,
    parse_repository,
)

MAX_ID = 10**18


def _without(prefix: str) -> BeforeValidator:
    def strip(value: Any) -> Any:
        return value.strip().removeprefix(prefix) if isinstance(value, str) else value

    return BeforeValidator(strip)


def _a_branch(text: str) -> str:
    # GitHub would take `HEAD` and `HEAD~1` to be about its default branch, and not the caller's.
    if text in ("HEAD", "@") or re.search(r"[\s~^:?*\[\\]|\.\.|@\{", text):
        raise ValueError("give a branch's name, or else the commit's SHA in `sha`")
    return text


def _a_sha(text: str) -> str:
    if not re.fullmatch(SHA, text):
        raise ValueError("give a commit's SHA (7 to 40 hex digits), not a branch or tag")
    return text.lower()


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Sha = Annotated[Text, AfterValidator(_a_sha)]
Branch = Annotated[Text, AfterValidator(_a_branch)]
Login = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,100}(\[bot\])?$"), _without("@")]
Logins = Annotated[tuple[Login, ...], Field(max_length=100)]
Role = Literal["any", "write", "maintain", "admin"]


class GitHubResource(Resource):
    url: Annotated[str, StringConstraints(max_length=2000)] | None = Field(
        default=None, description="of a pull request, issue, commit or workflow run"
    )
    repo: Text | None = Field(default=None, description="owner/name")
    number: Annotated[int, Field(gt=0, lt=MAX_ID), _without("#")] | None = None
    sha: Sha | None = None
    run_id: int | None = Field(default=None, gt=0, lt=MAX_ID)
    branch: Branch | None = Field(default=None, description="stands for its PR, else its tip")

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        self.reference()
        return self

    def reference(self) -> Reference:
        linked = parse_reference(self.url) if self.url is not None else Reference()
        named = parse_repository(self.repo) if self.repo else Reference()
        reference = Reference(
            _agreed("repo", linked.host, named.host),
            _agreed("repo", linked.repo, named.repo),
            _agreed("number", linked.number, self.number),
            _agreed("sha", linked.sha, self.sha),
            _agreed("runId", linked.run_id, self.run_id),
            linked.attempt,
            self.branch,
        )
        subject = reference.number or reference.sha or reference.run_id or reference.branch
        if not (reference.repo and subject):
            raise ValueError("give `url`, or `repo` with `number`, `sha`, `runId` or `branch`")
        return reference


def _agreed(name: str, linked: Any, given: Any) -> Any:
    if linked and given and str(linked).lower() != str(given).lower():
        raise ValueError(f"`url` and `{name}` disagree; give only one of them")
    return linked or given


class RequiredCi(Condition):
    """A required check fails, or all pass, on one commit. Invalidated if the PR's head moves."""

    type: Literal["required_ci"] = "required_ci"
    sha: Sha | None = Field(default=None, description="the commit you pushed; default: PR head")
    checks: tuple[Text, ...] = Field(
        default=(), max_length=200, description="default: the base branch's required checks"
    )
    fresh: bool = Field(default=False, description="you just asked for a re-run")
    settle_seconds: float = Field(default=SETTLE_SECONDS, ge=0, le=3600)


class RunTerminal(Condition):
    """A workflow run ends."""

    type: Literal["run_terminal"] = "run_terminal"
    attempt: int | None = Field(default=None, gt=0, le=1000, description="this or a later one")
    fresh: bool = Field(default=False, description="you just asked for a re-run")


class Merged(Condition):
    """The PR is merged. Invalidated if it is closed unmerged or leaves the merge queue."""

    type: Literal["merged"] = "merged"


class Closed(Condition):
    """The issue or PR is closed."""

    type: Literal["closed"] = "closed"


class Reopened(Condition):
    """The issue or PR is reopened after this call."""

    type: Literal["reopened"] = "reopened"


class Reviewed(Condition):
    """Someone else submits a review after this call."""

    type: Literal["review"] = "review"
    logins: Logins = ()


class Approved(Condition):
    """The PR's head has enough approvals, from `logins` or else from people with `role`."""

    type: Literal["approved"] = "approved"
    count: int | None = Field(default=None, gt=0, le=100, description="default: 1, or all logins")
    logins: Logins = ()
    role: Role = "write"
    sha: Sha | None = None

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.logins and self.needed > len(self.logins):
            raise ValueError("`count` is more than the number of `logins`")
        return self

    @property
    def needed(self) -> int:
        return self.count or len({login.lower() for login in self.logins}) or 1


class MaintainerReply(Condition):
    """A maintainer, or one of `logins`, comments or reviews after this call."""

    type: Literal["maintainer_reply"] = "maintainer_reply"
    logins: Logins = ()


class Deployed(Condition):
    """The commit's deployment to `environment` succeeds or fails."""

    type: Literal["deployment"] = "deployment"
    environment: Text
    fresh: bool = Field(default=False, description="skip deployments that have already ended")
