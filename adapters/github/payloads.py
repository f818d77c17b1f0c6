"""The fields that wakeon reads from GitHub's answers.

Parsing is lenient: GitHub's own examples break its schema, and enums gain values. States stay
strings, and whoever judges them lets no unknown value pass.
"""

from datetime import datetime
from typing import Generic, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field

T = TypeVar("T")

PASSING = frozenset({"success", "skipped", "neutral"})


class Payload(BaseModel):
    # By name as well, since GraphQL's answers are turned into the same records.
    model_config = ConfigDict(frozen=True, validate_by_name=True, defer_build=True)


class User(Payload):
    login: str
    type: str = "User"


class Repository(Payload):
    id: int
    node_id: str
    full_name: str
    html_url: str = ""
    parent: "Repository | None" = None


class Commit(Payload):
    sha: str


class Issue(Payload):
    id: int
    number: int
    html_url: str = ""
    state: str
    state_reason: str | None = None
    closed_at: datetime | None = None
    updated_at: datetime
    author: str | None = Field(None, validation_alias=AliasPath("user", "login"))
    pull_request: dict[str, object] | None = None

    @property
    def closed(self) -> bool:
        return self.state == "closed"


class Pull(Issue):
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    mergeable: bool | None = None
    mergeable_state: str | None = None
    merged_by: User | None = None
    head_sha: str = Field(validation_alias=AliasPath("head", "sha"))
    head_ref: str = Field("", validation_alias=AliasPath("head", "ref"))
    head_repo: str | None = Field(None, validation_alias=AliasPath("head", "repo", "full_name"))
    base_ref: str = Field(validation_alias=AliasPath("base", "ref"))
    repository: Repository = Field(validation_alias=AliasPath("base", "repo"))
    stack_base_ref: str | None = Field(None, validation_alias=AliasPath("stack", "base", "ref"))

    @property
    def target(self) -> str:
        """The branch whose rules apply."""
        return self.stack_base_ref or self.base_ref


class Event(Payload):
    id: int
    event: str
    actor: User | None = None
    created_at: datetime | None = None


class Progress(Payload):
    status: str | None = None
    conclusion: str | None = None

    @property
    def finished(self) -> bool:
        return self.status == "completed" and self.conclusion is not None

    @property
    def state(self) -> str:
        return (self.conclusion if self.finished else self.status) or "unknown"


class Check(Progress):
    id: int
    name: str
    started_at: datetime | None = None
    completed_at: datetime | None = None
    html_url: str | None = None
    suite_id: int | None = Field(None, validation_alias=AliasPath("check_suite", "id"))
    app_id: int | None = Field(None, validation_alias=AliasPath("app", "id"))
    app_slug: str | None = Field(None, validation_alias=AliasPath("app", "slug"))
    title: str | None = Field(None, validation_alias=AliasPath("output", "title"))
    summary: str | None = Field(None, validation_alias=AliasPath("output", "summary"))


class Step(Progress):
    name: str


class Job(Check):
    steps: tuple[Step, ...] = ()


class Run(Progress):
    id: int
    name: str | None = None
    workflow_id: int
    event: str
    head_sha: str = ""
    head_branch: str | None = None
    run_number: int
    run_attempt: int = 1
    run_started_at: datetime | None = None
    updated_at: datetime | None = None
    check_suite_id: int | None = None
    html_url: str | None = None

    @property
    def held(self) -> bool:
        """A fork's run that awaits approval says `completed`, yet has not begun."""
        return self.conclusion == "action_required"

    @property
    def finished(self) -> bool:
        return super().finished and not self.held

    @property
    def state(self) -> str:
        return "awaiting_approval" if self.held else super().state

    @property
    def title(self) -> str:
        return self.name or f"run {self.id}"


class Status(Payload):
    id: int = 0
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
    updated_at: datetime | None = None


class RequiredCheck(Payload):
    context: str
    app_id: int | None = None
    integration_id: int | None = None


class ClassicRequirements(Payload):
    enforcement_level: str | None = None
    contexts: tuple[str, ...] = ()
    checks: tuple[RequiredCheck, ...] = ()


class Branch(Payload):
    name: str
    sha: str | None = Field(None, validation_alias=AliasPath("commit", "sha"))
    required: ClassicRequirements | None = Field(
        None, validation_alias=AliasPath("protection", "required_status_checks")
    )


class Rule(Payload):
    type: str
    checks: tuple[RequiredCheck, ...] = Field(
        (), validation_alias=AliasPath("parameters", "required_status_checks")
    )


class Remark(Payload):
    id: int
    user: User | None = None
    body: str | None = None
    html_url: str = ""
    author_association: str = "NONE"


class Comment(Remark):
    created_at: datetime
    path: str | None = None
    pull_request_review_id: int | None = None


class Review(Remark):
    state: str
    commit_id: str | None = None
    submitted_at: datetime | None = None


class Permission(Payload):
    permission: str
    role_name: str | None = None


class Deployment(Payload):
    id: int
    sha: str
    environment: str


class DeploymentStatus(Payload):
    id: int
    state: str
    description: str | None = None
    environment_url: str | None = None
    log_url: str | None = None


class Listing(Payload, Generic[T]):
    """One page of a list that comes wrapped in an object."""

    total_count: int = 0
    items: list[T] = Field(
        validation_alias=AliasChoices("check_runs", "statuses", "workflow_runs", "jobs")
    )
