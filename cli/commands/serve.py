import click

from wakeon.hosts.daemon.home import Home


@click.command("serve")
def command() -> None:
    """Run the daemon in the foreground, as under systemd or launchd.

    Other commands start it by themselves, and then it leaves when it has nothing to do.
    """
    from wakeon.hosts.daemon.server import main

    home = Home()
    main(home, leaves_when_idle=False, on_ready=lambda: click.echo(f"Listening on {home.socket}"))
