import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("package")
@click.argument("release")
@click.option("--file", help="Python: wait for a file that matches, such as '*cp312*.whl'.")
@click.option("--tag", help="npm: wait until this dist-tag points to the version.")
@click.option("--index", metavar="URL", help="[default: pip's or npm's]")
def command(release: str, index: str | None, **parameters: str | None) -> Request:
    """Wait until NAME==VERSION (Python) or NAME@VERSION (npm) is published."""
    ecosystem, separator = ("python", "==") if "==" in release else ("npm", "@")
    name, _, version = release.rpartition(separator)
    if not (name and version) or (ecosystem == "python" and name.startswith("@")):
        raise click.UsageError(
            "Name one exact version: NAME==VERSION for Python, or NAME@VERSION for npm."
        )
    return {
        "source": "package",
        "resource": {"ecosystem": ecosystem, "name": name, "version": version, "index": index},
        "condition": {"type": "available", **parameters},
    }
