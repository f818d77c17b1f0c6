"""The two shapes that every message takes, and the JSON text that records hold."""

import json
from datetime import UTC, datetime
from typing import Any, TypeVar, cast, dataclass_transform

import pydantic.dataclasses
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

T = TypeVar("T")


class Model(BaseModel):
    """What crosses a boundary as JSON: camelCase there, snake_case in Python."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )


@dataclass_transform(frozen_default=True)
def record(cls: type[T]) -> type[T]:
    """Make an immutable, validated message that stays in the process.

    Slots make it a tenth of a `Model`'s size, which matters with 100,000 parked waits.
    """
    config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)
    made = pydantic.dataclasses.dataclass(cls, frozen=True, slots=True, config=config)
    return cast(type[T], made)


_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def freeze(value: Any) -> str:
    """Turn JSON data into text, since a frozen record would not freeze a dict inside it."""
    return "null" if value is None else _encoder.encode(value)


def thaw(text: str) -> Any:
    return None if text == "null" else json.loads(text)


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
