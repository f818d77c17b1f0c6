import click

from wakeon.cli.ids import id_argument
from wakeon.cli.options import json_option
from wakeon.cli.words import print_json
from wakeon.hosts.daemon.client import Client


@click.command("show")
@id_argument
@json_option
def command(subscription_id: str, as_json: bool) -> None:
    """Show all that is known about one wait."""
    with Client() as client:
        view = client.call("show", subscriptionId=subscription_id)
    if as_json:
        return print_json(view)
    from wakeon.cli.drawing import console, wait_details

    console().print(wait_details(view))
