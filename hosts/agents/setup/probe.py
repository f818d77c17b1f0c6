"""Whether a client's gate would hold. No doorbell is rung until it does."""

import json
import secrets
import subprocess

from wakeon.hosts.agents import codex
from wakeon.hosts.agents.clients import CODEX, Client, Environment
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.setup import wiring_for
from wakeon.messages.errors import BadSettings


def gate_problem(
    client: Client, ledger: Ledger, environment: Environment, workspace: str
) -> str | None:
    """What is wrong, with its fix. It starts processes, so it blocks."""
    reinstall = f"run `wakeon install {client.name}`"
    try:
        wired = wiring_for(client, ledger, environment)
        if not wired.is_gated():
            return f"wakeon's hooks are missing from {client.title}'s settings; {reinstall}"
        if switch := wired.disabled_by(workspace):
            return f"hooks are switched off; remove `disableAllHooks` from {switch}"
        if not _denies_a_write(client, ledger, environment):
            return f"{ledger.script} does not work; {reinstall}"
        if client is CODEX:
            commands = [hook.get("command") for hook in codex.running_hooks(workspace, environment)]
            if not all(command in commands for command in wired.commands()):
                return "Codex does not run wakeon's hooks; start `codex` and trust them in /hooks"
    except BadSettings as error:
        return str(error)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return f"{client.title}'s hooks could not be checked ({error}); fix that, then {reinstall}"
    return None


def _denies_a_write(client: Client, ledger: Ledger, environment: Environment) -> bool:
    turn = f"wakeon_probe{secrets.token_hex(8)}"
    event = {"session_id": turn, "turn_id": turn, "tool_name": "Write"}
    ledger.mark("restricted", turn)
    try:
        answer = subprocess.run(
            [ledger.script, client.name, "PreToolUse"],
            input=json.dumps(event).encode(),
            env=environment,
            capture_output=True,
            timeout=20,
        )
    except OSError:
        return False
    finally:
        ledger.unmark("restricted", turn)
    return b'"deny"' in answer.stdout
