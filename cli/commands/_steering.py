"""Commands that make one call about one wait, and say how it then stands."""

import click

from wakeon.cli.ids import id_argument
from wakeon.cli.options import json_option
from wakeon.cli.words import print_json, state_of
from wakeon.hosts.daemon.client import Client
from wakeon.messages.text import inert


def steering_command(name: str, summary: str, *, expected: str | None = None) -> click.Command:
    @click.command(name, help=summary)
    @id_argument
    @json_option
    def command(subscription_id: str, as_json: bool) -> None:
        with Client() as client:
            view = client.call(name, subscriptionId=subscription_id)
        worked = expected in (None, view["status"])
        if as_json:
            print_json(view)
        else:
            said = f"{view['title']}: {state_of(view)[0]}"
            click.echo(inert(said if worked else f"Nothing to {name}. {said}"))
        raise click.exceptions.Exit(0 if worked else 1)

    return command
