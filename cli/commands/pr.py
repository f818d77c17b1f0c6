import click

from wakeon.cli.commands._github import from_option, repo_option, request
from wakeon.cli.waiting import Request, wait_command

_EVENTS = ("merged", "closed", "reopened", "review", "approved", "reply", "ci")


@wait_command("pr")
@click.argument("words", metavar="[TARGET] EVENT", nargs=-1)
@repo_option
@from_option
@click.option("--count", type=int, help="For `approved`: how many approvals. [default: 1]")
@click.option(
    "--role",
    type=click.Choice(["any", "write", "maintain", "admin"]),
    help="For `approved`: whose approval counts. [default: write]",
)
def command(
    words: tuple[str, ...],
    repo: str | None,
    logins: tuple[str, ...],
    count: int | None,
    role: str | None,
) -> Request:
    """Wait for a pull request's merge, review, approval or reply.

    TARGET is a URL, owner/repo#12, a number or a branch, by default this checkout's branch. EVENT
    is merged, closed, reopened, review, approved, reply (from a maintainer) or ci.
    """
    events = [place for place, word in enumerate(words) if word.lower() in _EVENTS]
    if len(words) > 2 or not events:
        raise click.UsageError(
            f"Say what to wait for, as in `wakeon pr 12 merged`: {', '.join(_EVENTS)}."
        )
    target = words[1 - events[-1]] if len(words) == 2 else None
    return request(target, repo, words[events[-1]].lower(), logins=logins, count=count, role=role)
