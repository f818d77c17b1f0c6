"""What can be asked about a path."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints, field_validator

from wakeon.adapters.contract import Condition, Connection, Resource
from wakeon.messages.settings import DAY


def _no_pattern(path: str) -> str:
    if "*" in path:
        raise ValueError("a pattern cannot say when the set is complete, so name each file")
    return path


PathText = Annotated[str, StringConstraints(min_length=1, max_length=4096)]
_Path = Annotated[PathText, AfterValidator(_no_pattern)]
_Column = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class FileConnection(Connection):
    # Folders to hold a watch on. Any more are polled.
    max_watches: int = Field(default=16_384, ge=0)


class File(Resource):
    path: _Path


class Exists(Condition):
    """A completion marker is there."""

    type: Literal["exists"] = "exists"
    fresh: bool = Field(default=False, description="Ignore one that is there now")


class Manifest(Condition):
    """Every file in this sha256sum or JSON list is there and matches."""

    type: Literal["manifest"] = "manifest"
    min_files: int = Field(default=1, ge=1)


class Csv(Condition):
    """The file, or each of `files` in the folder, has these columns."""

    type: Literal["csv"] = "csv"
    columns: tuple[_Column, ...] = Field(min_length=1, max_length=2_000)
    files: tuple[_Path, ...] | None = Field(default=None, min_length=1, max_length=10_000)
    min_rows: int = Field(default=0, ge=0)


class Contains(Condition):
    """Literal text appears in a log."""

    type: Literal["contains"] = "contains"
    text: str = Field(min_length=1, max_length=1_000)
    fresh: bool = Field(default=False, description="Ignore what it holds now")

    @field_validator("text")
    @classmethod
    def _one_line(cls, text: str) -> str:
        if "\n" in text or "\r" in text:
            raise ValueError("give part of one line, with no line break")
        return text


class Quiet(Condition):
    """The file or folder has not changed for this long. That does not prove it complete."""

    type: Literal["quiet"] = "quiet"
    seconds: float = Field(gt=0, le=7 * DAY)


FileCondition = Exists | Manifest | Csv | Contains | Quiet
