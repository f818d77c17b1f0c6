import os

import click

from wakeon.cli.commands._agents import require_extra
from wakeon.messages.text import inert

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@click.command("doctor")
def command() -> None:
    """Check the daemon, coding agents and credentials, and name the fix for each problem."""
    require_extra()
    from wakeon.hosts.agents.setup.doctor import examine
    from wakeon.hosts.daemon.home import Home

    is_healthy = True
    for level, subject, text in examine(Home(), os.environ):
        click.echo(f"{click.style(*_MARKS[level], bold=True)} {inert(f'{subject:9} {text}')}")
        is_healthy &= level != "problem"
    raise click.exceptions.Exit(0 if is_healthy else 1)
