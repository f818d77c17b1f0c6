"""The ID argument, which a shell can complete."""

from contextlib import suppress
from typing import Any

import click

from wakeon.cli.words import short_id
from wakeon.hosts.daemon.client import Client
from wakeon.messages.errors import WakeonError


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    views = []
    with suppress(WakeonError), Client(start=False, timeout=1) as client:
        views = client.call("list", finished=True)
    titles = {short_id(view["subscriptionId"]): view["title"] for view in views}
    return [CompletionItem(each, help=titles[each]) for each in titles if each.startswith(typed)]


id_argument = click.argument("subscription_id", metavar="ID", shell_complete=_complete)
