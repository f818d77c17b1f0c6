"""Linear's answers. A field that may be null must still be there, so a part is never a whole."""

from typing import Generic, TypeVar

from pydantic import AwareDatetime, ConfigDict
from pydantic.alias_generators import to_camel

from wakeon.adapters.client import Payload

T = TypeVar("T")

ABANDONED = ("canceled", "duplicate")
CLOSED = ("completed", *ABANDONED)
STATE_TYPES = ("triage", "backlog", "unstarted", "started", *CLOSED)


class Node(Payload, frozen=True):
    model_config = ConfigDict(alias_generator=to_camel)


class PageInfo(Node, frozen=True):
    has_next_page: bool
    end_cursor: str | None


class Page(Node, Generic[T], frozen=True):
    nodes: tuple[T, ...]
    page_info: PageInfo


class User(Node, frozen=True):
    id: str
    name: str


class State(Node, frozen=True):
    id: str
    name: str
    type: str


class Span(Node, frozen=True):
    started_at: AwareDatetime
    state: State | None


class Related(Node, frozen=True):
    id: str
    identifier: str
    trashed: bool | None
    state: State


class Relation(Node, frozen=True):
    type: str
    archived_at: str | None
    issue: Related


class Team(Node, frozen=True):
    key: str
    states: Page[State]


class Issue(Related, frozen=True):
    title: str
    url: str
    updated_at: AwareDatetime
    archived_at: str | None
    assignee: User | None
    # An issue that was handed to an AI agent shows it here.
    delegate: User | None


class LinkedIssue(Issue, frozen=True):
    inverse_relations: Page[Relation]


class ResolvedIssue(LinkedIssue, frozen=True):
    team: Team


class Extensions(Node, frozen=True):
    code: str | None = None
    type: str | None = None


class Error(Node, frozen=True):
    message: str = ""
    extensions: Extensions | None = None

    @property
    def kinds(self) -> set[str]:
        """Linear writes a kind as `authentication error` and as `AUTHENTICATION_ERROR`."""
        given = (self.extensions.code, self.extensions.type) if self.extensions else ()
        return {each.lower().replace("_", " ") for each in given if each}


class Errors(Node, frozen=True):
    errors: tuple[Error, ...] | None = None
