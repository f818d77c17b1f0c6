"""`config.toml`: wakeon's settings, and the daemon's own."""

import tomllib
from pathlib import Path

from pydantic import Field, field_validator

from wakeon.adapters.catalog import Catalog
from wakeon.hosts.agents.settings import AgentSettings
from wakeon.hosts.command import CommandSettings
from wakeon.messages.errors import BadSettings
from wakeon.messages.settings import Section, Settings
from wakeon.messages.text import one_line
from wakeon.messages.validation import parse


class DaemonSection(Section):
    # How long a daemon that was started on demand stays with no wait and no client.
    idle_seconds: float = Field(default=60, gt=0)


class Config(Settings):
    daemon: DaemonSection = Field(default_factory=DaemonSection)
    agents: AgentSettings = Field(default_factory=AgentSettings)
    hosts: dict[str, CommandSettings] = Field(default_factory=dict)

    @field_validator("hosts")
    @classmethod
    def _not_built_in(cls, hosts: dict[str, CommandSettings]) -> dict[str, CommandSettings]:
        if taken := {"terminal", "agents"} & hosts.keys():
            raise ValueError(f"wakeon uses the name `{min(taken)}` itself; choose another")
        return hosts


def read_config(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise BadSettings(f"Cannot read {path}: {error.strerror}.") from None


def parse_config(content: bytes, path: Path) -> Config:
    try:
        config = parse(Config, tomllib.loads(content.decode("utf-8-sig")), error=BadSettings)
        Catalog(config.connections)
    except UnicodeDecodeError:
        raise BadSettings(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (ValueError, RecursionError, BadSettings) as error:
        raise BadSettings(f"In {path}: {one_line(str(error), 2_000)}") from None
    return config
