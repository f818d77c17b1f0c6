"""What a workflow and an observer exchange, as JSON that any data converter can carry."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field

from wakeon.messages.base import Model
from wakeon.messages.request import Caller, Request
from wakeon.messages.validation import parse
from wakeon.messages.wake import Wake

ACTIVITY = "wakeon.keep_wait"
QUEUE_PREFIX = "wakeon"


class Order(Model):
    """Make sure that this wait exists, and say how it stands. Repeating it changes nothing."""

    request: dict[str, Any]
    caller: Caller
    key: str
    # What the observer answered last time. If it no longer knows this id, it has lost its store.
    subscription_id: str | None = None
    deadline: datetime | None = None
    person_spoke: bool = False
    cancel: bool = False


class Report(Model):
    subscription_id: str
    title: str
    # What each member was pinned to, such as a commit.
    subjects: tuple[str, ...]
    deadline: datetime
    # A wake whose signal went to an earlier run, as after a reset of the workflow.
    wake: Wake | None = None
    # Why no wake will ever come.
    dropped: str | None = None


class _Routed(Request):
    model_config = ConfigDict(extra="ignore")


class _Group(Model):
    of: list[_Routed] = Field(min_length=1)


def task_queue(prefix: str, connection: str) -> str:
    return f"{prefix}.{connection}"


def connections_of(request: dict[str, Any]) -> list[str]:
    """The connections that a request reads. Only its observer can check the rest of it."""
    whole = parse(_Routed, request)
    parts = parse(_Group, whole.resource, "resource").of if whole.source == "group" else [whole]
    return [part.connection or part.source for part in parts]
