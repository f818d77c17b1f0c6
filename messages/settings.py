"""Everything that a Host can tune. `config.toml` has the same shape."""

from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from wakeon.messages.base import Model

DAY = 86_400


class Section(Model):
    """A table of settings: snake_case in TOML and in Python."""

    model_config = ConfigDict(alias_generator=None)


class Polling(Section):
    base_seconds: float = Field(default=5, gt=0)
    max_seconds: float = Field(default=300, gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max_seconds < self.base_seconds:
            raise ValueError("`max_seconds` must be at least `base_seconds`")
        return self


class Limits(Section):
    default_timeout_seconds: float = Field(default=DAY, gt=0)
    max_timeout_seconds: float = Field(default=90 * DAY, gt=0, le=3650 * DAY)
    max_waits: int = Field(default=250_000, gt=0)
    max_waits_per_session: int = Field(default=1_000, gt=0)
    max_consecutive_wakes: int = Field(default=25, gt=0)
    max_polls: int = Field(default=100_000, gt=0)
    access_grace_seconds: float = Field(default=600, ge=0)
    admit_seconds: float = Field(default=60, gt=0)
    retention_seconds: float = Field(default=7 * DAY, gt=0)


class Settings(Section):
    polling: Polling = Field(default_factory=Polling)
    limits: Limits = Field(default_factory=Limits)
    # Each table is checked by the adapter that its `source` names, by default the table's name.
    connections: dict[str, dict[str, Any]] = Field(default_factory=dict, repr=False)
