"""What `wakeon install` adds to each client's settings, and `wakeon uninstall` takes out."""

import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path

from wakeon.hosts.agents.clients import DOORBELL, Client, Environment
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.setup.changes import Change, own_file

# Hooks and MCP servers must find the same daemon as the command, whatever a client passes on.
DAEMON_VARIABLES = ("WAKEON_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


class Wiring:
    def __init__(self, client: Client, ledger: Ledger, environment: Environment) -> None:
        self.client, self.ledger, self.environment = client, ledger, environment
        self.folder = client.folder(environment)

    def changes(self, *, wanted: bool) -> list[Change]:
        """The changes to the client's own files that install wakeon, or that remove it."""
        raise NotImplementedError

    def is_gated(self) -> bool:
        """Whether the client's settings send every prompt and tool call through the gate."""
        raise NotImplementedError

    def disabled_by(self, workspace: str) -> Path | None:
        """The file, if any, that switches hooks off in this workspace."""
        return None

    def commands(self) -> list[str]:
        return []

    def is_present(self) -> bool:
        return any(change.is_needed() for change in self.changes(wanted=False))

    def script(self, *, wanted: bool) -> Change:
        assignments = [f"{name}={value}" for name, value in self.daemon_environment().items()]
        values = {
            "FOLDER": shlex.quote(str(self.ledger.folder)),
            "DOORBELL": shlex.quote(DOORBELL),
            "ENVIRONMENT": shlex.join(assignments),
            "PYTHON": shlex.quote(sys.executable),
        }
        text = re.sub(r"@([A-Z]+)@", lambda found: values[found[1]], template("hook.sh"))
        return own_file(self.ledger.script, text if wanted else "", 0o700)

    def daemon_environment(self) -> dict[str, str]:
        found = {name: text for name in DAEMON_VARIABLES if (text := self.environment.get(name))}
        if "WAKEON_HOME" in found:  # It may be relative, and hooks run in any folder.
            found["WAKEON_HOME"] = str(self.ledger.folder.parent)
        return found

    def mcp_command(self) -> list[str]:
        # -P keeps the workspace, where the server starts, off the import path.
        return [sys.executable, "-EP", "-m", "wakeon.cli", "mcp", "--client", self.client.name]


def template(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
