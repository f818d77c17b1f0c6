"""wakeon's plugins in opencode's settings."""

import json

from wakeon.hosts.agents.clients import DOORBELL, RUN, TICKET_ARGUMENT
from wakeon.hosts.agents.setup.changes import Change, json_change, own_file
from wakeon.hosts.agents.setup.jsonc import Document
from wakeon.hosts.agents.setup.wiring import Wiring, template


class OpencodeWiring(Wiring):
    def changes(self, *, wanted: bool) -> list[Change]:
        def plugins(document: Document) -> None:
            (document.add if wanted else document.discard)(("plugin",), "./wakeon-tui.js")

        tui = template("opencode-tui.js") if wanted else ""
        commented = self.folder / "tui.jsonc"
        return [
            self._plugin(wanted),
            own_file(self.folder / "wakeon-tui.js", tui),
            json_change(commented if commented.exists() else self.folder / "tui.json", plugins),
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
                "environment": self.daemon_environment(),
                "timeout": 60_000,
            },
        }
        text = template("opencode.js").replace('"@SETTINGS@"', json.dumps(settings, indent=2))
        return own_file(self.folder / "plugins" / "wakeon.js", text if wanted else "")
