"""What `wakeon install` adds to each client's settings, and `wakeon uninstall` takes out."""

import json
import re
import shlex
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from wakeon.hosts.agents import clients
from wakeon.hosts.agents.clients import (
    DOORBELL,
    PRE_APPROVED,
    READ,
    RUN,
    TICKET_ARGUMENT,
    Client,
    Environment,
)
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.setup.changes import Change, Edit
from wakeon.hosts.agents.setup.jsonc import Document

# Just below the 2**31 milliseconds that a JavaScript timer holds. A listener renews itself.
LISTENER_SECONDS = 2_000_000
GATE_SECONDS = 120
# Hooks and MCP servers must find the same daemon as the command, whatever a client passes on.
_DAEMON_VARIABLES = ("WAKEON_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
_OUR_COMMAND = re.compile(r"/agents/hook'? (claude|codex) ")

Hook = dict[str, Any]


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
        return any(change.diff() for change in self.changes(wanted=False))

    def script(self, *, wanted: bool) -> Change:
        assignments = [f"{name}={value}" for name, value in self._daemon_environment().items()]
        values = {
            "FOLDER": shlex.quote(str(self.ledger.folder)),
            "DOORBELL": shlex.quote(DOORBELL),
            "ENVIRONMENT": shlex.join(assignments),
            "PYTHON": shlex.quote(sys.executable),
        }
        text = re.sub(r"@([A-Z]+)@", lambda found: values[found[1]], _template("hook.sh"))
        return Change(self.ledger.script, lambda _: text if wanted else "", 0o700)

    def _daemon_environment(self) -> dict[str, str]:
        return {name: text for name in _DAEMON_VARIABLES if (text := self.environment.get(name))}

    def mcp_command(self) -> list[str]:
        # -P keeps the workspace, where the server starts, off the import path.
        return [sys.executable, "-EP", "-m", "wakeon.cli", "mcp", "--client", self.client.name]


class _HookWiring(Wiring):
    """Claude Code and Codex share one format for hooks."""

    hooks_file: str

    def _hooks(self) -> dict[str, dict[str, Any]]:
        raise NotImplementedError

    def _hook(self, *arguments: str, **options: object) -> Hook:
        command = shlex.join([str(self.ledger.script), self.client.name, *arguments])
        return {"type": "command", "command": command, **options}

    def _edit_hooks(self, document: Document, wanted: bool) -> None:
        groups = self._hooks() if wanted else {}
        for event in self._hooks():
            for place, group in reversed([*enumerate(document.items("hooks", event))]):
                if group == groups.get(event):
                    continue
                hooks = document.items("hooks", event, place, "hooks")
                ours = [number for number, hook in enumerate(hooks) if _is_ours(hook)]
                if ours and len(ours) == len(hooks):
                    document.remove(("hooks", event, place))
                    continue
                for number in reversed(ours):
                    document.remove(("hooks", event, place, "hooks", number))
        for event, group in groups.items():
            document.add(("hooks", event), group)

    def is_gated(self) -> bool:
        document = _read(self.folder / self.hooks_file)
        gated = {
            event
            for event, ours in self._hooks().items()
            for group in document.items("hooks", event)
            if isinstance(group, dict) and not group.get("matcher")
            if ours["hooks"][0] in group.get("hooks", [])
        }
        return gated >= {"UserPromptSubmit", "PreToolUse"}

    def commands(self) -> list[str]:
        return [hook["command"] for group in self._hooks().values() for hook in group["hooks"]]


class ClaudeWiring(_HookWiring):
    hooks_file = "settings.json"

    def _hooks(self) -> dict[str, dict[str, Any]]:
        listener = self._hook(
            "listen",
            str(LISTENER_SECONDS),
            asyncRewake=True,
            timeout=LISTENER_SECONDS,
            rewakeMessage="Automatic notice from",
            rewakeSummary="A wait has ended",
        )
        prompt = self._hook("UserPromptSubmit", timeout=GATE_SECONDS)
        return {
            "SessionStart": {"hooks": [listener]},
            "UserPromptSubmit": {"hooks": [prompt, listener]},
            "PreToolUse": {"hooks": [self._hook("PreToolUse", timeout=GATE_SECONDS)]},
            "PostToolUse": {"matcher": f"{self.client.tool_prefix}.*", "hooks": [listener]},
            "Stop": {"hooks": [self._hook("Stop")]},
            "StopFailure": {"hooks": [self._hook("StopFailure")]},
            "SessionEnd": {"hooks": [self._hook("SessionEnd")]},
        }

    def disabled_by(self, workspace: str) -> Path | None:
        project = Path(workspace, ".claude")
        paths = (self.folder / self.hooks_file, *project.glob("settings*.json"))
        return next((path for path in paths if _read(path).get("disableAllHooks")), None)

    def changes(self, *, wanted: bool) -> list[Change]:
        def settings(document: Document) -> None:
            self._edit_hooks(document, wanted)
            edit = document.add if wanted else document.discard
            for tool in PRE_APPROVED:
                edit(("permissions", "allow"), self.client.tool_prefix + tool)
            # "ask" outranks any wider rule that allows the whole server.
            edit(("permissions", "ask"), self.client.tool_prefix + RUN)

        def servers(document: Document) -> None:
            if not wanted:
                document.remove(("mcpServers", "wakeon"))
                return
            server = {
                "type": "stdio",
                "command": sys.executable,
                "args": self.mcp_command()[1:],
                "env": (document.get("mcpServers", "wakeon", "env") or {})
                | self._daemon_environment(),
            }
            for key, value in server.items():
                document.set(("mcpServers", "wakeon", key), value)

        state = self.environment.get("CLAUDE_CONFIG_DIR") or clients.home(self.environment)
        return [
            Change(self.folder / self.hooks_file, _json_edit(settings)),
            Change(Path(state) / ".claude.json", _json_edit(servers)),
        ]


class CodexWiring(_HookWiring):
    hooks_file = "hooks.json"

    def _hooks(self) -> dict[str, dict[str, Any]]:
        seconds = str(LISTENER_SECONDS)
        listener = self._hook("listen", seconds, timeout=LISTENER_SECONDS, **{"async": True})
        prompt = self._hook("UserPromptSubmit", timeout=GATE_SECONDS, additionalContextLimit=0)
        return {
            "UserPromptSubmit": {"hooks": [prompt]},
            "PreToolUse": {"hooks": [self._hook("PreToolUse", timeout=GATE_SECONDS)]},
            "Stop": {"hooks": [self._hook("Stop"), listener]},
            "Interrupt": {"hooks": [self._hook("Interrupt")]},
            "SessionEnd": {"hooks": [self._hook("SessionEnd")]},
        }

    def changes(self, *, wanted: bool) -> list[Change]:
        hooks = _json_edit(lambda document: self._edit_hooks(document, wanted))
        return [
            Change(self.folder / "config.toml", lambda text: self._edit_config(text, wanted)),
            Change(self.folder / self.hooks_file, hooks),
        ]

    def _edit_config(self, text: str, wanted: bool) -> str:
        from wakeon.hosts.agents.setup import toml

        if not wanted:
            for key in self._trust_keys():
                text = toml.remove(text, ("hooks", "state", key))
            return toml.remove(text, ("mcp_servers", "wakeon"))
        server = {
            "command": sys.executable,
            "args": self.mcp_command()[1:],
            "env": self._daemon_environment(),
            # Codex passes on no other variable, and this server may be what starts the daemon.
            "env_vars": ["GH_TOKEN", "GITHUB_TOKEN"],
            "startup_timeout_sec": 30,
            "tools": {tool: {"approval_mode": "approve"} for tool in (*PRE_APPROVED, READ)}
            | {RUN: {"approval_mode": "prompt"}},
        }
        return toml.merge(text, ("mcp_servers", "wakeon"), server)

    def _trust_keys(self) -> list[str]:
        """The names under which Codex recorded that the person trusts our hooks."""
        path = self.folder / self.hooks_file
        document = _read(path)
        return [
            f"{path}:{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{place}:{number}"
            for event in self._hooks()
            for place in range(len(document.items("hooks", event)))
            for number, hook in enumerate(document.items("hooks", event, place, "hooks"))
            if _is_ours(hook)
        ]


class OpencodeWiring(Wiring):
    def changes(self, *, wanted: bool) -> list[Change]:
        def plugins(document: Document) -> None:
            (document.add if wanted else document.discard)(("plugin",), "./wakeon-tui.js")

        tui = _template("opencode-tui.js") if wanted else ""
        commented = self.folder / "tui.jsonc"
        return [
            self._plugin(wanted),
            Change(self.folder / "wakeon-tui.js", lambda _: tui),
            Change(
                commented if commented.exists() else self.folder / "tui.json", _json_edit(plugins)
            ),
        ]

    def is_gated(self) -> bool:
        return self._plugin(True).path.exists()

    def _plugin(self, wanted: bool) -> Change:
        settings = {
            "hook": str(self.ledger.script),
            "doorbell": DOORBELL,
            "ticket": TICKET_ARGUMENT,
            "runTool": self.client.tool_prefix + RUN,
            "mcp": {
                "type": "local",
                "command": self.mcp_command(),
                "environment": self._daemon_environment(),
                "timeout": 60_000,
            },
        }
        text = _template("opencode.js").replace('"@SETTINGS@"', json.dumps(settings, indent=2))
        return Change(self.folder / "plugins" / "wakeon.js", lambda _: text if wanted else "")


_WIRINGS = {"claude": ClaudeWiring, "codex": CodexWiring, "opencode": OpencodeWiring}


def wiring(client: Client, ledger: Ledger, environment: Environment) -> Wiring:
    return _WIRINGS[client.name](client, ledger, environment)


def _template(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _read(path: Path) -> Document:
    return Document(path.read_text(encoding="utf-8-sig") if path.exists() else "")


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OUR_COMMAND.search(str(hook.get("command"))))


def _json_edit(edit: Callable[[Document], None]) -> Edit:
    def edited(text: str) -> str:
        document = Document(text)
        untouched = document.text
        edit(document)
        return text if document.text == untouched else document.text

    return edited
