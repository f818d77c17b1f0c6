from typing import Any

import click

from wakeon.cli.commands._report import report
from wakeon.cli.options import json_option, watch_option
from wakeon.hosts.daemon.client import Client


@click.command("list")
@click.option("--all", "-a", "finished", is_flag=True, help="Add waits that have finished.")
@click.option("--session", help="Only this Session's waits.")
@click.option("--limit", type=click.IntRange(1, 999), default=50, show_default=True)
@watch_option
@json_option
def command(finished: bool, session: str | None, limit: int, watch: bool, as_json: bool) -> None:
    """List undelivered wakes and open waits, nearest deadline first."""

    def draw(views: Any, width: int) -> Any:
        from rich.console import Group

        from wakeon.cli.drawing import plain, waits_table

        if not views:
            hint = "Try `wakeon run -- make test`" if finished else "`--all` adds finished ones"
            return plain(f"No {'' if finished else 'open '}waits. {hint}.")
        more = [plain(f"There are more than {limit}: raise --limit.")] * (len(views) > limit)
        return Group(waits_table(views[:limit], width), *more)

    # One more than is shown tells whether there are more.
    asked = {"sessionId": session, "finished": finished, "limit": limit + (not as_json)}
    with Client() as client:
        report(lambda: client.call("list", None, **asked), draw, as_json=as_json, watch=watch)
