"""What the commands for coding agents share."""

import importlib.util
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from wakeon.messages.text import inert

if TYPE_CHECKING:
    from wakeon.hosts.agents.setup.changes import Change

CLIENT = click.Choice(["claude", "codex", "opencode"], case_sensitive=False)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("mcp", "tomlkit"))):
        raise click.UsageError("This needs the extra `mcp`: install wakeon again as wakeon[mcp].")


def make(changes: Sequence["Change"], *, ask: bool) -> bool:
    """Show the changes, ask, and make them. False if there were none."""
    needed = [change for change in changes if change.is_needed()]
    for change in needed:
        click.secho(inert(str(change.path)), bold=True)
        for line in change.summary():
            click.secho(f"  {inert(line)}", fg="green" if line.startswith("+") else "red")
    if needed and ask:
        if not sys.stdin.isatty():
            click.echo("Pass --yes to make these changes without being asked.", err=True)
        click.confirm("Make these changes?", abort=True)
    for change in needed:
        change.apply()
    return bool(needed)
