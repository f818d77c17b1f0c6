"""Plays a client's part against the installed hook script, with no client and no model."""

import json
import secrets
import subprocess
import time
from collections.abc import Mapping
from typing import Any

from mcp import Client as McpClient
from mcp import StdioServerParameters

from wakeon.hosts.agents.clients import DOORBELL, TICKET_ARGUMENT, WAIT
from wakeon.hosts.agents.ledger import session_name
from wakeon.hosts.agents.setup.wiring import Wiring
from wakeon.hosts.daemon.client import Client

Json = dict[str, Any]


class StandIn:
    """One Session of a client, as its hooks and its MCP server would see it."""

    def __init__(self, wired: Wiring, workspace: str) -> None:
        self.wired, self.workspace = wired, workspace
        self.id = f"rehearsal{secrets.token_hex(8)}"
        self.name = session_name(wired.client.name, self.id)
        self.turn = secrets.token_hex(8)

    def event(self, **fields: object) -> bytes:
        known = {"session_id": self.id, "turn_id": self.turn, "cwd": self.workspace}
        return json.dumps(known | fields).encode()

    def hook(self, name: str, **fields: object) -> Json:
        done = subprocess.run(
            [self.wired.ledger.script, self.wired.client.name, name],
            input=self.event(**fields),
            env=self.wired.environment,
            capture_output=True,
            check=True,
            timeout=120,
        )
        answer: Json = json.loads(done.stdout or "{}")
        return answer

    def prompt(self, text: str) -> Json:
        self.turn = secrets.token_hex(8)
        return self.hook("UserPromptSubmit", prompt=text)

    def may_use(self, tool: str) -> bool:
        return not self.hook("PreToolUse", tool_name=tool, tool_use_id=secrets.token_hex(8))

    def vouch(self, tool: str, arguments: Mapping[str, Any]) -> tuple[Json, Any]:
        """Runs the hook before a wakeon tool. Returns the call's arguments and `_meta`."""
        call, client = secrets.token_hex(8), self.wired.client
        self.hook("PreToolUse", tool_name=client.tool_prefix + tool, tool_use_id=call)
        if client.name == "opencode":
            return {**arguments, TICKET_ARGUMENT: call}, {}
        return {**arguments}, {
            "claudecode/toolUseId" if client.name == "claude" else "callId": call
        }


async def round_trip(wired: Wiring, daemon: Client) -> str | None:
    """From a tool call to one read-only Turn. Returns the step that failed, if one did."""
    session = StandIn(wired, str(wired.ledger.folder))
    request = {
        "source": "signal",
        "resource": {"name": session.id},
        "condition": {"type": "received"},
        "timeoutSeconds": 120,
    }
    program, *arguments = wired.mcp_command()
    server = StdioServerParameters(command=program, args=arguments, env=dict(wired.environment))
    try:
        async with McpClient(server) as tools:
            arguments_given, meta = session.vouch(WAIT, request)
            await tools.call_tool(WAIT, arguments_given, meta=meta)
        if not (waiting := daemon.call("waiting", sessionId=session.name)):
            return "the tool call registered no wait for its Session"
        with wired.ledger.edit(session.name) as record:
            # No client has this Session, so none may be rung or resumed for it.
            record.update({"misses": 9, "rung_at": time.time()})
        session.hook("Stop")
        daemon.call("signal", name=session.id)
        daemon.call("follow", subscriptionId=waiting[0]["subscriptionId"])
        if "hookSpecificOutput" not in (answer := session.prompt(DOORBELL)):
            return f"the gate did not admit the wake ({answer.get('reason')})"
        if session.may_use("Write"):
            return "the gate let a read-only Turn write"
        if session.prompt(DOORBELL).get("decision") != "block":
            return "the gate admitted the wake twice"
        return None
    finally:
        daemon.call("deleteSession", sessionId=session.name)
        wired.ledger.forget(session.name, session.id)
