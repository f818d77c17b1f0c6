"""What is asked for, and who asks. The model writes the first; only the Host writes the second."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from wakeon.messages.base import Model

Mode = Literal["notify", "analyze", "continue"]
Identifier = Annotated[str, StringConstraints(min_length=1, max_length=512)]
_Source = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True, max_length=100)]


class Request(Model):
    """A wait, as the tool, the daemon, the command and the library all take it."""

    source: _Source
    resource: dict[str, Any]
    condition: dict[str, Any]
    connection: Identifier | None = None
    timeout_seconds: float | None = Field(default=None, gt=0)
    reason: str = Field(default="", max_length=2_000)


class Caller(Model):
    """The trusted context of a call. It never comes from a model's arguments."""

    session_id: Identifier
    turn_id: Identifier | None = None
    goal_id: Identifier | None = None
    workspace: Annotated[str, StringConstraints(max_length=4096)] | None = None
    mode: Mode = "analyze"
    # A person may name any target; an agent only its workspace, commands and connections.
    role: Literal["agent", "person"] = "agent"
    # Where several Hosts share one daemon, the one that gets the wake.
    host: Identifier | None = None
    # The Host's own notes, handed back in the wake's provenance.
    labels: dict[Identifier, Annotated[str, StringConstraints(max_length=4096)]] | None = Field(
        default=None, max_length=32
    )
