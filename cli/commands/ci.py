import click

from wakeon.cli.commands._github import repo_option, request
from wakeon.cli.options import Duration
from wakeon.cli.waiting import Request, wait_command


@wait_command("ci")
@click.argument("target", required=False)
@repo_option
@click.option(
    "--check",
    "checks",
    metavar="NAME",
    multiple=True,
    help="Wait for this check, in place of the required ones. Repeatable.",
)
@click.option("--fresh", is_flag=True, help="You have just asked for a re-run: wait for that.")
@click.option(
    "--settle",
    type=Duration(),
    help="If no check is required, how long nothing new may appear. [default: 30s]",
)
def command(
    target: str | None, repo: str | None, checks: tuple[str, ...], fresh: bool, settle: float | None
) -> Request:
    """Wait for GitHub CI on the commit that you pushed.

    TARGET is a pull request, commit, branch or workflow run: a URL, owner/repo#12, a number, a SHA
    or a name. Without one, it is this checkout's HEAD, with its pull request if it has one.
    """
    asked = request(target, repo, "ci", checks=checks, fresh=fresh, settleSeconds=settle)
    if "runId" in asked["resource"]:
        if checks or settle:
            raise click.UsageError("--check and --settle need a pull request or commit, not a run.")
        asked["condition"]["type"] = "run_terminal"
    return asked
