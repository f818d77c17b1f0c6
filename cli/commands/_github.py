"""Turns the arguments of the GitHub commands into a request."""

import re
from contextlib import suppress
from typing import Any

import click

from wakeon.cli.waiting import Request

repo_option = click.option(
    "-R", "--repo", metavar="OWNER/REPO", help="[default: this checkout's repository]"
)
from_option = click.option(
    "--from", "logins", metavar="LOGIN", multiple=True, help="Only this person counts. Repeatable."
)

_CONDITION_TYPES = {"reply": "maintainer_reply", "ci": "required_ci"}
# The options that only some events take, and those events.
_NARROW_OPTIONS = {
    "logins": ("--from", ("reply", "review", "approved")),
    "count": ("--count", ("approved",)),
    "role": ("--role", ("approved",)),
}


def request(target: str | None, repo: str | None, condition: str, **parameters: Any) -> Request:
    resource = _resource(target, repo)
    if "logins" in parameters:
        parameters["logins"] = " ".join(parameters["logins"]).replace(",", " ").split()
    given = {name: value for name, value in parameters.items() if value or type(value) is int}
    for name, (option, events) in _NARROW_OPTIONS.items():
        if name in given and condition not in events:
            raise click.UsageError(f"{option} goes only with {' or '.join(events)}.")
    return {
        "source": "github",
        "connection": _connection(resource),
        "resource": resource,
        "condition": {"type": _CONDITION_TYPES.get(condition, condition)} | given,
    }


def _resource(target: str | None, repo: str | None) -> dict[str, Any]:
    from wakeon.adapters.github.references import SHA, parse_reference, parse_repository
    from wakeon.cli.commands import _checkout

    try:
        named = parse_repository(repo) if repo else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--repo") from None
    repo = named.address if named else None
    if target is None or target == "HEAD":
        if repo:
            raise click.UsageError("With --repo, also give a number, a branch or a commit.")
        return _checkout.head()
    # Seven digits can be a SHA, but fewer are always a number.
    if not repo and not re.fullmatch(r"\d{1,6}", target) and (known := _checkout.revision(target)):
        return known
    try:
        reference = parse_reference(target)
    except ValueError as error:
        if not re.fullmatch(r"[^\s:#?]+", target) or "github.com/" in target:
            raise click.BadParameter(str(error), param_hint="TARGET") from None
        field = "sha" if re.fullmatch(SHA, target) else "branch"
        return {"repo": repo or _checkout.base_repository(), field: target}
    if reference.repo is None:
        return {"repo": repo or _checkout.base_repository(), "number": reference.number}
    # Rebuilt, since a pasted URL can carry a token.
    resource = {
        "repo": reference.address,
        "number": reference.number,
        "sha": reference.sha,
        "runId": reference.run_id,
    }
    if reference.attempt:
        run = f"actions/runs/{reference.run_id}/attempts/{reference.attempt}"
        resource["url"] = f"{resource['repo']}/{run}"
    return {name: value for name, value in resource.items() if value}


def _connection(resource: dict[str, Any]) -> str:
    """The connection in config.toml that is to the resource's host."""
    import tomllib

    from wakeon.adapters.github.references import parse_repository, web_host
    from wakeon.hosts.daemon.home import Home

    # The daemon reports any mistake in the file.
    with suppress(OSError, ValueError, AttributeError, TypeError):
        tables = tomllib.loads(Home().config.read_text("utf-8-sig")).get("connections", {})
        hosts = {"github": "github.com"} | {
            name: web_host(table.get("api_url", "https://api.github.com"))
            for name, table in tables.items()
            if table.get("source", name) == "github"
        }
        wanted = parse_repository(resource["repo"]).host
        return next((name for name, host in hosts.items() if host == wanted), "github")
    return "github"
