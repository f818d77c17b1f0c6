"""The `[agents]` table of config.toml: what only the user can grant."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from wakeon.messages.settings import Section


def _whole(folder: Path) -> Path:
    folder = Path(os.path.expanduser(str(folder).strip()))  # noqa: PTH111
    if not folder.is_absolute():
        raise ValueError("give the workspace's whole path, starting with / or ~")
    return folder


Workspaces = Annotated[
    tuple[Annotated[Path, AfterValidator(_whole)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class AgentSettings(Section):
    # Where a wake's Turn has the Session's usual rights.
    continue_in: Workspaces = ()
    # Where a closed Session is resumed with no one watching.
    resume_in: Workspaces = ()
    # Whether to offer the tool that runs commands outside the agent's sandbox.
    run_commands: bool = False


def covers(workspaces: Workspaces, workspace: str | None) -> bool:
    return workspace is not None and any(
        Path(workspace).resolve().is_relative_to(granted.resolve()) for granted in workspaces
    )
