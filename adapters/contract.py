"""The adapter contract: all that a provider implements, and all that it may use.

An adapter answers three questions. `pin`: what exactly does this request mean, now and for good?
`read`: what is the state of this resource? `evaluate`: what does that state mean for this wait?
The first look, each poll, each hint and each recovery go through the same `read` and `evaluate`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NoReturn, Protocol, TypeVar

from wakeon.messages.base import Model, record, thaw
from wakeon.messages.errors import RequestRefused, WakeonError
from wakeon.messages.evaluation import Evaluation, Invalidated, Pending, Satisfied, Verdict
from wakeon.messages.quota import Allowance, QuotaState
from wakeon.messages.request import Caller
from wakeon.messages.settings import Polling, Section
from wakeon.messages.subscription import Result, Subscription

__all__ = [
    "AccessDenied",
    "Adapter",
    "Allowance",
    "Caller",
    "Condition",
    "Connection",
    "Context",
    "CouldNotLook",
    "Evaluation",
    "Event",
    "Events",
    "Invalidated",
    "Pending",
    "Pin",
    "Quota",
    "RequestRefused",
    "Resource",
    "Result",
    "Satisfied",
    "Throttled",
    "Verdict",
    "Watch",
]


class CouldNotLook(WakeonError):
    """A read failed for a reason that may pass. It is never a result.

    The message is stored and shown, so it must hold no secret: never pass on a library's text.
    """

    def __init__(self, message: str, *, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Throttled(CouldNotLook):
    """The quota is spent. Every read on the connection waits until `retry_at`."""


class AccessDenied(CouldNotLook):
    """The credential does not allow the read. If that lasts, the wait ends as `failed`."""


class Resource(Model):
    """The request's `resource`. Field descriptions reach the model, so keep them short."""


class Condition(Model):
    """A versioned template with bounded parameters. Narrow `type` to a literal with a default.

    The docstring's first line reaches the model.
    """

    type: str
    version: int = 1


class Connection(Section):
    """A `[connections.NAME]` table. It names where a secret is, and never holds one."""

    source: str | None = None


R = TypeVar("R", bound=Resource)
C = TypeVar("C", bound=Condition)
S = TypeVar("S", bound=Connection)


@record
class Pin:
    """What a request means, fixed at registration."""

    # The resource's id. Waits with one key on one connection share their reads.
    key: str
    # A few words for a person: "CI on octo/app#12".
    title: str
    # JSON data that never changes: immutable ids, and the baseline for "after now".
    pinned: Any = None
    cursor: Any = None
    # What is known before the first look.
    progress: str = ""
    resource_type: str | None = None
    # Caveats, shown at registration and again in the wake.
    notes: tuple[str, ...] = ()


class Watch(Generic[R, C]):
    """One wait, or one member of a group, as an adapter or a policy sees it."""

    def __init__(
        self, adapter: "Adapter[R, C, Any]", subscription: Subscription, position: int
    ) -> None:
        self._adapter = adapter
        self._member = subscription.members[position]
        self._target = self._member.target
        self.id = f"{subscription.id}/{position}"
        self.source = self._target.source
        self.connection = self._target.connection
        self.key = self._target.resource_id
        self.caller = subscription.caller
        self.registered_at = subscription.created_at
        self.deadline = self._target.deadline

    @cached_property
    def resource(self) -> R:
        return self._adapter.resource.model_validate_json(self._target.resource)

    @cached_property
    def condition(self) -> C:
        target = self._target
        model = self._adapter.condition_model(target.condition_type, target.condition_version)
        assert model is not None, "the registry checks this before it makes a Watch"
        return model.model_validate_json(target.condition)

    @cached_property
    def pinned(self) -> Any:
        return thaw(self._target.pinned)

    @cached_property
    def cursor(self) -> Any:
        return thaw(self._member.cursor)


class Quota(Protocol):
    """A persisted budget, shared by every connection that asks for it by the same name."""

    async def spend(self, cost: float = 1) -> QuotaState:
        """Commit the cost before making the request, or raise `Throttled`."""

    async def report(
        self, remaining: float, limit: float | None = None, resets_at: float | None = None
    ) -> None:
        """Take the provider's own figures, which outrank the estimate."""

    async def pause(self, reason: str, seconds: float | None = None) -> NoReturn:
        """Commit a pause and raise `Throttled`. With no time given: a minute, then doubling."""


@record
class Event:
    position: int
    payload: Any
    seen_at: float


class Events(Protocol):
    """The connection's durable receipts for events that are pushed to wakeon."""

    async def append(self, key: str, event_id: str, payload: Any = None) -> bool:
        """Commit the event and hint at `key`. False if its id was seen before."""

    async def position(self) -> int:
        """A baseline: every later event has a higher position."""

    async def first_after(self, marks: Sequence[tuple[str, int]]) -> list[Event | None]:
        """For each key and position, the next event."""


@dataclass(frozen=True)
class Context(Generic[S]):
    """What the system lends to one adapter instance."""

    connection: str
    settings: S
    polling: Polling
    # Where credentials are looked up. Read it at each use, so that a replaced one is picked up.
    environ: Mapping[str, str]
    # The store. Opening it, or a file whose name begins with its name, would break its locks.
    store_path: Path
    # UTC seconds. Tests replace the clock, so use no other.
    now: Callable[[], float]
    # "Look at this key again." It is safe in any thread, and a storm collapses to one read.
    hint: Callable[[str], None]
    # Name the credential, never the secret: a provider's host and a hash or an account id.
    quota: Callable[[str, Allowance], Quota]
    events: Events


Batch = Mapping[str, Sequence[Watch[R, C]]]


class Adapter(ABC, Generic[R, C, S]):
    """All knowledge of one provider. There is one instance for each connection.

    Every method runs on the system's event loop: move blocking work to a thread. An exception
    other than `CouldNotLook` counts as a crash of the wait that caused it.
    """

    source: ClassVar[str]
    resource: type[R]
    conditions: Sequence[type[C]]
    settings: type[S]
    # A whole request without its `source`, for `wakeon sources` and the docs.
    example: ClassVar[Mapping[str, Any]]

    # Agents may use a local source without a connection that the Host has configured.
    local: ClassVar[bool] = False
    # A module that must be importable, and the extra that brings it. Import it on first use.
    requires: ClassVar[tuple[str, str] | None] = None
    # A result stays true for good, so a held wake needs no check for freshness.
    lasting: ClassVar[bool] = False
    # False when every change is certain to be hinted.
    polls: bool = True
    # Keys in one call of `read_many`, calls at once, and the time limit of each call and of `pin`.
    batch_size: int = 1
    concurrency: int = 4
    read_seconds: float = 120

    def __init__(self, context: Context[S]) -> None:
        self.context = context

    @abstractmethod
    async def pin(self, resource: R, condition: C, caller: Caller) -> Pin:
        """Check that the caller may wait on this, then fix its identity and baseline.

        Raise `RequestRefused` with the cause and the remedy.
        """

    async def read(self, key: str, watches: Sequence[Watch[R, C]]) -> Any:
        """Return a complete snapshot of one resource, or raise `CouldNotLook`.

        There is never more than one read of a key in flight.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read or read_many")

    async def read_many(self, batch: Batch[R, C]) -> Mapping[str, Any]:
        """Return a snapshot, or a `CouldNotLook`, for each key. Override it to batch reads."""
        snapshots = {}
        for key, watches in batch.items():
            try:
                snapshots[key] = await self.read(key, watches)
            except CouldNotLook as error:
                snapshots[key] = error
        return snapshots

    @abstractmethod
    def evaluate(self, watch: Watch[R, C], snapshot: Any) -> Evaluation:
        """Decide, quickly and with no side effect. It may raise `CouldNotLook` for this wait."""

    def moved_on(self, watch: Watch[R, C], snapshot: Any, result: Result) -> str | None:
        """Say how the world has changed since `result`, or None if that still stands."""
        now = self.evaluate(watch, snapshot)
        if isinstance(now, Pending):
            return now.progress
        verdict = now.verdict if isinstance(now, Satisfied) else None
        earlier = result.verdict if result.outcome == "satisfied" else None
        return None if (verdict, now.version) == (earlier, result.version) else now.summary

    def attach(self, key: str) -> None:
        """A key has its first wait, and is about to be read: start whatever hints at it."""

    def detach(self, key: str) -> None:
        """A key has lost its last wait: release whatever is held for it."""

    def notes(self) -> Sequence[str]:
        """What `status` should say, such as that watches ran out."""
        return ()

    async def prune(self, before: float) -> None:
        """Remove anything kept on disk for work that ended before this time."""

    async def forget_session(self, session_id: str) -> None:
        """Remove anything kept on disk for a deleted Session."""

    async def close(self) -> None:
        """Release sockets and threads."""

    @classmethod
    def condition_model(cls, name: str, version: int) -> type[C] | None:
        return _templates(cls).get((name, version))


def template_of(condition: type[Condition]) -> tuple[str, int]:
    """A condition's type and version."""
    return condition.model_fields["type"].default, condition.model_fields["version"].default


def _templates(adapter: Any) -> dict[tuple[str, int], Any]:
    if "_templates" not in vars(adapter):
        adapter._templates = {template_of(each): each for each in adapter.conditions}
    templates: dict[tuple[str, int], Any] = adapter._templates
    return templates


AnyAdapter = Adapter[Any, Any, Any]
AnyWatch = Watch[Any, Any]
