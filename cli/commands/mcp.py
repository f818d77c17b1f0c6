import os

import click

from wakeon.cli.commands._agents import CLIENT, require_extra


@click.command("mcp")
@click.option("--client", type=CLIENT, help="Whose hooks vouch for calls. `install` sets this.")
@click.option("--wake", metavar="NAME", help="Hand results to [hosts.NAME] in config.toml.")
@click.option("--session", metavar="ID", help="The Session that this server stands for.")
def command(client: str | None, wake: str | None, session: str | None) -> None:
    """Serve WaitForEvent and its companions over MCP, on standard input and output."""
    if client and (wake or session):
        raise click.UsageError("--client names the Session itself: drop --wake and --session.")
    require_extra()
    import asyncio
    import threading

    from wakeon.hosts.agents.link import start_daemon

    # The daemon and the SDK each take a second to load, and Codex does not wait long for tools.
    threading.Thread(target=start_daemon, daemon=True).start()
    from wakeon.hosts.agents.mcp_server import Tools, serve
    from wakeon.hosts.command import WAKE_VARIABLE
    from wakeon.hosts.daemon.client import Client

    if wake and session and WAKE_VARIABLE not in os.environ:
        with Client() as daemon:
            daemon.call("personSpoke", sessionId=session)
    asyncio.run(serve(Tools(client, wake, session)))
