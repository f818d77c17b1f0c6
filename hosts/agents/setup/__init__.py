"""Connects wakeon to a coding agent's own settings, and checks that connection."""

from wakeon.hosts.agents.clients import Client, Environment
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.setup.claude import ClaudeWiring
from wakeon.hosts.agents.setup.codex import CodexWiring
from wakeon.hosts.agents.setup.opencode import OpencodeWiring
from wakeon.hosts.agents.setup.wiring import Wiring

_WIRINGS = {"claude": ClaudeWiring, "codex": CodexWiring, "opencode": OpencodeWiring}


def wiring_for(client: Client, ledger: Ledger, environment: Environment) -> Wiring:
    return _WIRINGS[client.name](client, ledger, environment)
