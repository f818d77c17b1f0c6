"""`wakeon mcp`: learns who is calling from the client, and passes the call to the daemon."""

import os
import secrets
from operator import itemgetter
from pathlib import Path
from typing import Any

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from wakeon import __version__
from wakeon.adapters.shell_run.runner import Runner
from wakeon.hosts.agents.clients import AWAIT, LIST, READ, RUN, TICKET_ARGUMENT, WAIT
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.daemon.client import Client
from wakeon.hosts.daemon.home import Home
from wakeon.messages.errors import RequestRefused, WakeonError

INSTRUCTIONS = (
    f"To wait for CI, a review, a deployment, a file or a service, call {WAIT} and end your turn. "
    "Never sleep or poll for them."
)

Json = dict[str, Any]


class Tools:
    def __init__(self, client: str | None, host: str | None, session: str | None) -> None:
        self._client, self._session, self._home = client, session, Home()
        self._ledger = Ledger(self._home.folder)
        # For a call that no hook has vouched for.
        self._stranger = {
            "sessionId": session or f"mcp-{secrets.token_hex(8)}",
            "host": host,
            "mode": "analyze" if host and session else "notify",
            "workspace": str(Path.cwd()),
        }

    def definitions(self) -> list[types.Tool]:
        offered = self._ask("agentTools")
        return [
            self._tool(each) for each in offered if self._client == "codex" or each["name"] != READ
        ]

    def _tool(self, definition: Json) -> types.Tool:
        name, description, schema = itemgetter("name", "description", "inputSchema")(definition)
        if name == WAIT and self._client == "claude":
            # Claude Code cuts a description at 4,096 characters, but not a schema.
            description, sources = description.split("\n", 1)
            schema["properties"]["source"]["description"] = sources
        return types.Tool(
            name=name,
            description=description,
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=name in (LIST, AWAIT, READ)),
            # Claude Code would otherwise hide it until the model searches for it.
            _meta={"anthropic/alwaysLoad": name == WAIT},
        )

    def call(self, name: str, arguments: Json, meta: Json) -> tuple[str, bool]:
        """The text for the model, and whether it is an error."""
        try:
            caller = self._caller(arguments, meta)
            trigger = meta.get("x-codex-turn-metadata", {}).get("turn_trigger")
            context = {
                "caller": caller,
                "key": secrets.token_hex(16),
                "attended": trigger != "exec",
            }
            if name == RUN:
                return self._run(arguments, context), False
            result = self._ask("agentCallTool", name=name, arguments=arguments, **context)
        except WakeonError as error:
            return str(error), True
        return result["text"], result["isError"]

    def _caller(self, arguments: Json, meta: Json) -> Json:
        call_id = meta.get("claudecode/toolUseId") or meta.get("callId")
        if self._client == "opencode":
            call_id = arguments.pop(TICKET_ARGUMENT, None)
        ticket = self._ledger.redeem(str(call_id)) if self._client and call_id else None
        if ticket is None:
            thread = None if self._session else meta.get("threadId")
            return self._stranger | ({"sessionId": f"mcp-{thread}"} if thread else {})
        return {
            "sessionId": ticket["session"],
            "turnId": ticket["turn"],
            "host": "agents",
            "workspace": ticket["workspace"],
            # The most that the wait may get. A read-only Turn cannot wait its way to more.
            "mode": "analyze" if ticket["restricted"] else "continue",
        }

    def _run(self, arguments: Json, context: Json) -> str:
        from wakeon.hosts.agents.tools import RunArguments
        from wakeon.messages.validation import parse

        if RUN not in (each["name"] for each in self._ask("agentTools")):
            raise RequestRefused(f"{RUN} is off. Only the user can turn it on, in config.toml.")
        run, caller = parse(RunArguments, arguments), context["caller"]
        if any("\0" in each for each in run.command):
            raise RequestRefused("An argument cannot hold a NUL character.")
        runner = Runner(self._home.store)
        with runner.launch(run.command, caller["sessionId"], cwd=caller["workspace"]) as task:
            request = task.request(timeoutSeconds=run.timeout_seconds, reason=run.reason)
            result = self._ask("agentCallTool", name=WAIT, arguments=request, **context)
            if result["isError"]:
                raise RequestRefused(result["text"])
        return f"Started. Its output goes to {task.log_path}.\n{result['text']}"

    def _ask(self, method: str, **params: Any) -> Any:
        # Codex gives a server only a few variables. Its hook has just lent the real ones.
        with Client(self._home, environ=None if self._client == "codex" else os.environ) as daemon:
            return daemon.call(method, **params)


def server_of(tools: Tools) -> Server[Any]:
    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=await run_sync(tools.definitions, abandon_on_cancel=True)
        )

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments, meta = dict(params.arguments or {}), dict(context.meta or {})
        text, is_error = await run_sync(
            tools.call, params.name, arguments, meta, abandon_on_cancel=True
        )
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    return Server(
        "wakeon",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve(tools: Tools) -> None:
    server = server_of(tools)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
