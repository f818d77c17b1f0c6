import re

import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("tcp")
@click.argument("address", metavar="[HOST:]PORT")
@click.argument("port", required=False, metavar="")
def command(address: str, port: str | None) -> Request:
    """Wait until a port accepts connections.

    \b
      wakeon tcp 5432
      wakeon tcp db.internal:5432 --timeout 2m
    """
    given = address.strip().removeprefix("tcp://") + (f":{port}" if port else "")
    host, _, number = given.rpartition(":")
    is_bare_ipv6 = port is None and ":" in host and not host.startswith("[")
    if is_bare_ipv6 or not re.fullmatch(r"[0-9]{1,9}", number):
        raise click.UsageError("Give a port, as in 5432, db.internal:5432 or [::1]:5432.")
    resource = {"host": host or "localhost", "port": int(number)}
    return {"source": "tcp", "resource": resource, "condition": {"type": "open"}}
