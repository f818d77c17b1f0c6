import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("on")
@click.argument("name")
def command(name: str) -> Request:
    """Wait until someone sends `wakeon signal NAME`."""
    return {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}
