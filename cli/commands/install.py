import os

import click

from wakeon.cli.commands._agents import CLIENT, make, require_extra, yes_option

_NEXT = {
    "claude": "Restart Claude Code.",
    "codex": "Restart Codex, and trust wakeon's hooks when it asks.",
    "opencode": "Restart opencode.",
}


@click.command("install")
@click.argument("client", type=CLIENT)
@yes_option
def command(client: str, yes: bool) -> None:
    """Let a coding agent wait and be woken. Shows the changes to its settings first."""
    require_extra()
    from wakeon.hosts.agents.clients import CLIENTS
    from wakeon.hosts.agents.ledger import Ledger
    from wakeon.hosts.agents.setup import wiring_for
    from wakeon.hosts.daemon.home import Home

    home = Home()
    home.prepare()
    wired = wiring_for(CLIENTS[client], Ledger(home.folder), os.environ)
    if make([wired.script(wanted=True), *wired.changes(wanted=True)], ask=not yes):
        click.echo(f"Installed. {_NEXT[client]} `wakeon doctor` checks the set-up.")
    else:
        click.echo(f"wakeon is installed in {wired.client.title} already.")
