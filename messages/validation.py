"""Turn a failed validation into a sentence that names the field and the nearest valid value."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wakeon.messages.errors import RequestRefused, WakeonError
from wakeon.messages.text import one_line, shown

M = TypeVar("M", bound=BaseModel)

MAX_KEY_LENGTH = 512
_MAX_PROBLEMS = 4


def parse(
    model: type[M], data: Any, where: str = "", error: type[WakeonError] = RequestRefused
) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        # A misspelt field is also a missing one. The misspelling is the more helpful, so it leads.
        problems = sorted(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
        sentences = (_explain(model, each, where) for each in problems[:_MAX_PROBLEMS])
        raise error(" ".join(sentences)) from None


def check_key(key: str) -> None:
    if not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
        raise RequestRefused(f"A key has 1 to {MAX_KEY_LENGTH} printable characters.")


def suggest(given: object, valid: Iterable[str]) -> str:
    """Say what would have been accepted, nearest first."""
    choices = list(valid)
    if not choices:
        return "Nothing is accepted here."
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(shown(given, 100).lower(), by_lower, n=1)
    guess = f"Did you mean `{by_lower[nearest[0]]}`? " if nearest else ""
    return f"{guess}Valid: {', '.join(choices)}."


def _explain(model: type[BaseModel], problem: ErrorDetails, where: str) -> str:
    location = problem["loc"]
    field = one_line(".".join(str(part) for part in (where, *location) if part != ""), 100)
    match problem["type"]:
        case "extra_forbidden":
            owners = _types_at(model, location[:-1])
            names = [name for owner in owners for name in _fields(owner)]
            return f"`{field}` is not a known field. {suggest(location[-1], names)}"
        case "literal_error":
            literals = [each for each in _types_at(model, location) if get_origin(each) is Literal]
            values = [str(value) for each in literals for value in get_args(each)]
            given = shown(problem["input"])
            return f"`{field}` cannot be `{given}`. {suggest(given, values)}"
        case "missing":
            return f"`{field}` is required."
        case "model_type" | "dict_type":
            return f"`{field or 'The value'}` must be an object with named fields."
        case _:
            cause = one_line(problem["msg"].removeprefix("Value error, ")).rstrip(".")
            return f"`{field}`: {cause}." if field else f"{cause}."


def _fields(annotation: Any) -> dict[str, Any]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {}
    return {info.alias or name: info.annotation for name, info in annotation.model_fields.items()}


def _types_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[Any]:
    found: list[Any] = [model]
    for part in location:
        inner = [fields[str(part)] for each in found if str(part) in (fields := _fields(each))]
        # A list index or a dict key names no field: its types were already unwrapped.
        found = [leaf for annotation in inner for leaf in _unwrap(annotation)] or found
    return found


def _unwrap(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _unwrap(argument)
