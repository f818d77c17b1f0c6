"""What is asked of the Codex program itself. Every function blocks."""

import json
import subprocess
import threading
from typing import Any

from wakeon import __version__
from wakeon.hosts.agents.clients import DOORBELL, Environment
from wakeon.hosts.agents.programs import SECONDS, output_of


def ring(thread: str, environment: Environment) -> bool:
    """Whether the doorbell was queued, which is not yet delivery."""
    return bool(
        output_of(["codex", "queue", "--thread", thread, "--message", DOORBELL], environment)
    )


def running_hooks(workspace: str, environment: Environment) -> list[dict[str, Any]]:
    """The hooks that Codex would run there: enabled, and trusted by the person."""
    me = {"clientInfo": {"name": "wakeon", "version": __version__}}
    messages = [
        {"id": 1, "method": "initialize", "params": me},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [workspace]}},
    ]
    with subprocess.Popen(
        ["codex", "app-server"],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as server:
        assert server.stdin and server.stdout
        limit = threading.Timer(SECONDS, server.terminate)
        limit.start()
        try:
            server.stdin.write("".join(json.dumps(each) + "\n" for each in messages).encode())
            server.stdin.flush()
            replies = map(json.loads, server.stdout)
            reply: dict[str, Any] = next((each for each in replies if each.get("id") == 2), {})
        finally:
            limit.cancel()
            server.terminate()
    if "result" not in reply:
        raise OSError("`codex app-server` did not list its hooks")
    return [
        hook
        for entry in reply["result"]["data"]
        for hook in entry["hooks"]
        if hook["enabled"] and hook["trustStatus"] in ("trusted", "managed")
    ]


def has_terminal(thread: str) -> bool:
    """Whether a command of this thread still runs in a terminal of its own.

    No hook sees `write_stdin`, so a Turn could type anything into it.
    """
    rows = output_of(["ps", "-A", "-o", "pid=,ppid=,tty=,comm="]).splitlines()
    processes = [fields for row in rows if len(fields := row.split(None, 3)) == 4]
    codex = {pid: tty for pid, _, tty, name in processes if name.rpartition("/")[2] == "codex"}
    in_terminals = [
        pid
        for pid, parent, tty, _ in processes
        if parent in codex and tty != codex[parent] and not tty.startswith("?")
    ]
    # One Codex process serves many threads. A command of unknown origin counts as this one's.
    return not processes or any(
        f"CODEX_THREAD_ID={thread}" in described or "CODEX_THREAD_ID=" not in described
        for pid in in_terminals
        if (described := output_of(["ps", "eww", "-o", "command=", "-p", pid]))
    )
