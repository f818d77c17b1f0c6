import os
from contextlib import suppress

import click

from wakeon.cli.commands._agents import CLIENT, make, require_extra, yes_option
from wakeon.messages.errors import BadSettings


@click.command("uninstall")
@click.argument("client", type=CLIENT, required=False)
@yes_option
def command(client: str | None, yes: bool) -> None:
    """Take wakeon out of a coding agent's settings, or out of all three. Waits stay."""
    require_extra()
    from wakeon.hosts.agents.clients import CLIENTS
    from wakeon.hosts.agents.ledger import Ledger
    from wakeon.hosts.agents.setup import wiring_for
    from wakeon.hosts.daemon.home import Home

    ledger = Ledger(Home().folder)
    wirings = {name: wiring_for(each, ledger, os.environ) for name, each in CLIENTS.items()}
    leaving = [wirings.pop(name) for name in ([client] if client else CLIENTS)]
    changes = [change for wired in leaving for change in wired.changes(wanted=False)]
    with suppress(BadSettings):  # A client whose settings cannot be read may need the script.
        if not any(wired.is_present() for wired in wirings.values()):
            changes.append(leaving[0].script(wanted=False))
    done = make(changes, ask=not yes)
    click.echo("Removed. Restart any Session that is open." if done else "Nothing to remove.")
