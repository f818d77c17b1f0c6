import click

from wakeon.cli.commands._github import repo_option, request
from wakeon.cli.waiting import Request, wait_command


@wait_command("deployment")
@click.argument("environment")
@click.argument("target", required=False)
@repo_option
@click.option("--fresh", is_flag=True, help="Skip deployments that have already ended.")
def command(environment: str, target: str | None, repo: str | None, fresh: bool) -> Request:
    """Wait for a commit's GitHub deployment to an environment.

    TARGET is a pull request, commit or branch, by default this checkout's HEAD.
    """
    return request(target, repo, "deployment", environment=environment, fresh=fresh)
