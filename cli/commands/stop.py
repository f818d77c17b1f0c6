import click

from wakeon.hosts.daemon.client import Client, NotRunning


@click.command("stop")
def command() -> None:
    """Stop the daemon. Its waits carry on when it next starts."""
    try:
        with Client(start=False) as client:
            client.call("stop")
    except NotRunning as error:
        return click.echo(error)
    click.echo("Stopped. No wait was cancelled: the next command starts the daemon again.")
