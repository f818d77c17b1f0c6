"""wakeon in Claude Code's settings."""

import sys
from pathlib import Path
from typing import Any

from wakeon.hosts.agents.clients import PRE_APPROVED, RUN, home
from wakeon.hosts.agents.setup.changes import Change, json_change, read_json
from wakeon.hosts.agents.setup.hooks import GATE_SECONDS, LISTENER_SECONDS, HookWiring
from wakeon.hosts.agents.setup.jsonc import Document
from wakeon.hosts.agents.setup.wiring import DAEMON_VARIABLES


class ClaudeWiring(HookWiring):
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
        return next((path for path in paths if read_json(path).get("disableAllHooks")), None)

    def changes(self, *, wanted: bool) -> list[Change]:
        def settings(document: Document) -> None:
            self._edit_hooks(document, wanted)
            edit = document.add if wanted else document.discard
            for tool in PRE_APPROVED:
                edit(("permissions", "allow"), self.client.tool_prefix + tool)
            # "ask" outranks any wider rule that allows the whole server.
            edit(("permissions", "ask"), self.client.tool_prefix + RUN)

        def servers(document: Document) -> None:
            server = ("mcpServers", "wakeon")
            if not wanted:
                document.remove(server)
                return
            document.set((*server, "type"), "stdio")
            document.set((*server, "command"), sys.executable)
            document.set((*server, "args"), self.mcp_command()[1:])
            for name in DAEMON_VARIABLES:
                if value := self.daemon_environment().get(name):
                    document.set((*server, "env", name), value)
                else:
                    document.remove((*server, "env", name))

        state = self.environment.get("CLAUDE_CONFIG_DIR") or home(self.environment)
        return [
            json_change(self.folder / self.hooks_file, settings),
            json_change(Path(state) / ".claude.json", servers),
        ]
