import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("slack")
@click.argument("where", metavar="LINK|CHANNEL")
@click.argument("thread", required=False)
@click.option("--from", "users", multiple=True, metavar="USER", help="A member id or an e-mail.")
@click.option("--after", metavar="TS", help="Count from this message. [default: from now]")
def command(where: str, thread: str | None, users: tuple[str, ...], after: str | None) -> Request:
    """Wait for a reply in Slack. The token is SLACK_TOKEN.

    \b
      wakeon slack https://acme.slack.com/archives/C0123ABCD/p1712345678000200
      wakeon slack C0123ABCD --from ada@example.com
    """
    resource = {"url" if "/" in where else "channel": where, "thread": thread}
    people = [each for given in users for each in given.split(",")]
    condition = {"type": "reply", "users": people, "after": after}
    return {"source": "slack", "resource": resource, "condition": condition}
