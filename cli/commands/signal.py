import json
import os

import click

from wakeon.cli.options import json_option
from wakeon.cli.words import print_json
from wakeon.hosts.daemon.client import Client
from wakeon.messages.text import inert


@click.command("signal")
@click.argument("name")
@click.argument("text", required=False)
@click.option("--payload", metavar="JSON", help="Data for the wake, in place of TEXT.")
@click.option("--key", help="A second signal with the same name and key is ignored.")
@json_option
def command(
    name: str, text: str | None, payload: str | None, key: str | None, as_json: bool
) -> None:
    """Satisfy the waits on NAME that exist now."""
    if text is not None and payload is not None:
        raise click.UsageError("Give either TEXT or --payload.")
    try:
        data = text if payload is None else json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"--payload is not JSON ({error}). Pass text as TEXT.") from None
    with Client() as client:
        is_new = client.call("signal", name=name, payload=data, key=key or os.urandom(16).hex())
    # Under a key of our own making, a repeat is this very call after a reconnection.
    sent = is_new or key is None
    if as_json:
        return print_json({"name": name, "sent": sent})
    click.echo(inert(f"Sent {name}." if sent else f"{name} was sent with this key before."))
