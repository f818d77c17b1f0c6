"""The format for hooks that Claude Code and Codex share."""

import re
import shlex
from typing import Any

from wakeon.hosts.agents.setup.changes import read_json
from wakeon.hosts.agents.setup.jsonc import Document
from wakeon.hosts.agents.setup.wiring import Wiring

# Just below the 2**31 milliseconds that a JavaScript timer holds. A listener renews itself.
LISTENER_SECONDS = 2_000_000
GATE_SECONDS = 120
_OUR_COMMAND = re.compile(r"/agents/wakeon-hook'? (claude|codex) ")

Hook = dict[str, Any]


class HookWiring(Wiring):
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
                ours = [number for number, hook in enumerate(hooks) if is_ours(hook)]
                if ours and len(ours) == len(hooks):
                    document.remove(("hooks", event, place))
                    continue
                for number in reversed(ours):
                    document.remove(("hooks", event, place, "hooks", number))
        for event, group in groups.items():
            document.add(("hooks", event), group)

    def is_gated(self) -> bool:
        document = read_json(self.folder / self.hooks_file)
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


def is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OUR_COMMAND.search(str(hook.get("command"))))
