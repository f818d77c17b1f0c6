import click

from wakeon.cli.commands._github import from_option, repo_option, request
from wakeon.cli.waiting import Request, wait_command

_EVENTS = ("reply", "closed", "reopened")


@wait_command("issue")
@click.argument("target")
@click.argument("event", metavar="EVENT", type=click.Choice(_EVENTS, case_sensitive=False))
@repo_option
@from_option
def command(target: str, event: str, repo: str | None, logins: tuple[str, ...]) -> Request:
    """Wait until a GitHub issue is answered, closed or reopened.

    TARGET is a URL, owner/repo#12 or a number. EVENT is reply, closed or reopened. A reply is a
    maintainer's, unless you give --from.
    """
    return request(target, repo, event, logins=logins)
