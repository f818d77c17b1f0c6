"""What the reference Host exchanges with a model and its tools, in no vendor's format."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from wakeon import ToolDefinition


class Call(BaseModel):
    name: str
    arguments: dict[str, Any] = {}


class Message(BaseModel):
    role: Literal["person", "goal", "wake", "model", "tool"]
    text: str = ""
    # The `tool` messages that follow answer these in order.
    calls: list[Call] = []
    # What the model call that wrote this message cost.
    tokens: int = 0
    # A control result: once every call is answered, the Turn ends with no further model call.
    ends_turn: bool = False


@dataclass
class Tool:
    name: str
    description: str
    run: Callable[..., Awaitable[str]]
    input_schema: dict[str, Any] = field(default_factory=lambda: {"type": "object"})
    # True only if no arguments can make it change anything.
    read_only: bool = False


# Any callable will do. One that is not async is called in a thread.
Model = Callable[[list[Message], list[ToolDefinition]], Message | Awaitable[Message]]


def reply(text: str = "", *calls: Call, tokens: int = 0) -> Message:
    return Message(role="model", text=text, calls=list(calls), tokens=tokens)
