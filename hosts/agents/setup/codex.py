"""wakeon in Codex's settings."""

import re
import sys
import tomllib
from typing import Any

from wakeon.hosts.agents.clients import PRE_APPROVED, READ, RUN
from wakeon.hosts.agents.setup.changes import Change, json_change
from wakeon.hosts.agents.setup.hooks import GATE_SECONDS, LISTENER_SECONDS, HookWiring, is_ours
from wakeon.hosts.agents.setup.jsonc import Document
from wakeon.hosts.agents.setup.wiring import DAEMON_VARIABLES

_SERVER = ("mcp_servers", "wakeon")
_TRUST = ("hooks", "state")


class CodexWiring(HookWiring):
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
        from wakeon.hosts.agents.setup import toml

        hooks = json_change(self.folder / self.hooks_file, lambda it: self._edit_hooks(it, wanted))

        def config(text: str) -> str:
            # Codex files the person's trust in a hook under its position, which may now change.
            before, after = map(self._by_position, hooks.texts())
            for key, hook in before.items():
                if is_ours(hook) and after.get(key) != hook:
                    text = toml.remove(text, (*_TRUST, key))
            theirs = ([key for key in each if not is_ours(each[key])] for each in (before, after))
            for old, new in zip(*theirs, strict=True):
                if old != new:
                    text = toml.rename(text, _TRUST, old, new)
            return (
                toml.merge(text, _SERVER, self._server()) if wanted else toml.remove(text, _SERVER)
            )

        return [Change(self.folder / "config.toml", config, tomllib.loads), hooks]

    def _server(self) -> dict[str, Any]:
        return {
            "command": sys.executable,
            "args": self.mcp_command()[1:],
            "env": dict.fromkeys(DAEMON_VARIABLES) | self.daemon_environment(),
            # Codex passes on no other variable, and this server may be what starts the daemon.
            "env_vars": ["GH_TOKEN", "GITHUB_TOKEN"],
            "startup_timeout_sec": 30,
            "tools": {tool: {"approval_mode": "approve"} for tool in (*PRE_APPROVED, READ)}
            | {RUN: {"approval_mode": "prompt"}},
        }

    def _by_position(self, text: str) -> dict[str, object]:
        document, path = Document(text), self.folder / self.hooks_file
        return {
            f"{path}:{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{place}:{number}": hook
            for event in self._hooks()
            for place in range(len(document.items("hooks", event)))
            for number, hook in enumerate(document.items("hooks", event, place, "hooks"))
        }
