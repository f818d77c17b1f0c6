"""How the three clients differ. Hooks import this: standard library only."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from wakeon.hosts.agents.ledger import Record

# All that is ever sent to a client. The gate adds the wake, so without a gate no evidence arrives.
DOORBELL = "wakeon: a wait has ended."

WAIT, LIST, CANCEL = "WaitForEvent", "ListWaits", "CancelWait"
AWAIT, READ, RUN = "AwaitResult", "ReadWorkspace", "RunCommand"
PRE_APPROVED = (WAIT, LIST, CANCEL, AWAIT)
TICKET_ARGUMENT = "_ticket"
_READ_ONLY = (WAIT, LIST, AWAIT)
# What decides which program a client's name runs, and where its settings are.
LOCATING_VARIABLES = ("PATH", "HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME")

Environment = Mapping[str, str]


class Client:
    name: str
    title: str
    tested_version: str
    tool_prefix = "mcp__wakeon__"
    # The tools that cannot change anything or reach the network. The first reads a file.
    reading_tools: tuple[str, ...]
    # The command that runs one Turn of a closed Session, before the Session's id and the prompt.
    resume: tuple[str, ...]

    def folder(self, environment: Environment) -> Path:
        raise NotImplementedError

    def may_use_when_restricted(self, tool: str) -> bool:
        return tool in (*self.reading_tools, *(self.tool_prefix + name for name in _READ_ONLY))

    def is_attended(self, event: Mapping[str, object]) -> bool:
        return event.get("attended") is not False

    def is_open(self, record: Record) -> bool:
        return record["process"] is not None and is_alive(record["process"])

    def is_idle(self, record: Record) -> bool:
        return not record["busy"]


class Claude(Client):
    name = "claude"
    title = "Claude Code"
    tested_version = "2.1.358"
    reading_tools = ("Read", "Grep", "Glob", "ToolSearch")
    resume = ("claude", "--print", "--resume")

    def folder(self, environment: Environment) -> Path:
        return _folder(environment, "CLAUDE_CONFIG_DIR", ".claude")

    def is_attended(self, event: Mapping[str, object]) -> bool:
        if attended := os.environ.get("CLAUDE_CODE_SESSION_ATTENDED"):
            return attended == "1"
        return not os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")

    def is_open(self, record: Record) -> bool:
        listener = record["listener"]
        return bool(self.statuses(record)) or (listener is not None and is_alive(listener))

    def is_idle(self, record: Record) -> bool:
        # No hook fires when the person interrupts a Turn. The client's own word is not enough
        # either: it is "busy" while a subagent runs in the background, and "shell" for a command.
        return super().is_idle(record) or not {"idle", "shell"}.isdisjoint(self.statuses(record))

    def statuses(self, record: Record) -> list[str]:
        """One for each process that has the Session open, as `claude agents` would list them."""
        statuses = []
        for path in (self.folder(record["environment"]) / "sessions").glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                process = json.loads(path.read_bytes())
                if process["sessionId"] == record["id"] and is_alive(process["pid"]):
                    statuses.append(process.get("status", "idle"))
        return statuses


class Codex(Client):
    name = "codex"
    title = "Codex"
    tested_version = "0.177.4"
    reading_tools = (f"mcp__wakeon__{READ}", "view_image", "tool_search", "update_plan", "get_goal")
    resume = ("codex", "exec", "--skip-git-repo-check", "resume")

    def folder(self, environment: Environment) -> Path:
        return _folder(environment, "CODEX_HOME", ".codex")

    def is_open(self, record: Record) -> bool:
        # Testing the lock itself could make Codex fail to take it.
        locks = self.folder(record["environment"]) / "thread-writer-locks"
        return (locks / f"{record['id']}.lock").exists()


class Opencode(Client):
    name = "opencode"
    title = "opencode"
    tested_version = "1.19.5"
    tool_prefix = "wakeon_"
    reading_tools = ("read", "grep", "glob", "list")
    resume = ("opencode", "run", "--session")

    def folder(self, environment: Environment) -> Path:
        return _folder(environment, "XDG_CONFIG_HOME", ".config") / "opencode"


CLAUDE, CODEX, OPENCODE = Claude(), Codex(), Opencode()
CLIENTS = {client.name: client for client in (CLAUDE, CODEX, OPENCODE)}


def home(environment: Environment) -> Path:
    return Path(environment.get("HOME") or Path.home())


def _folder(environment: Environment, variable: str, usual: str) -> Path:
    return Path(environment.get(variable) or home(environment) / usual)


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
