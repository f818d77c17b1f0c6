"""What the git checkout in the current folder says about GitHub."""

import re
import subprocess
from contextlib import suppress
from typing import Any

import click

from wakeon.adapters.github.references import Reference, parse_repository

# The order in which `gh` picks the repository that a bare number belongs to.
_BASE_REMOTES = ("upstream", "github", "origin")
_ELSEWHERE = "Give a URL or owner/repo#12, or use --repo."


def base_repository() -> str:
    """Where this checkout's issues and pull requests live."""
    remotes = _remotes()
    for remote in remotes:
        if chosen := _config(f"remote.{remote}.gh-resolved"):  # By `gh repo set-default`.
            return _address(remote) if chosen == "base" else chosen
    return _address(next((name for name in _BASE_REMOTES if name in remotes), remotes[0]))


def head() -> dict[str, Any]:
    """The resource for the local HEAD: its commit, and the branch that it is pushed to."""
    remotes = _remotes()
    if not (sha := _git("rev-parse", "--quiet", "--verify", "HEAD")):
        raise click.UsageError("This checkout has no commit yet.")
    branch = _git("branch", "--show-current")
    tracked = _config(f"branch.{branch}.remote")
    if pull := re.fullmatch(r"refs/pull/(\d+)/head", _config(f"branch.{branch}.merge")):
        return {"repo": _address(tracked), "number": int(pull[1]), "sha": sha}
    remote = _push_remote(branch)
    # A push under another name, or to another remote, leaves its mark here.
    refs = _git("for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=2)", "refs/remotes")
    pushed = [
        (name, ref.removeprefix(f"{name}/"))
        for ref in refs.splitlines()
        for name in remotes
        if ref.startswith(f"{name}/") and ref != f"{name}/HEAD" and _parsed(name)
    ]
    if pushed:
        remote, branch = max(pushed, key=lambda place: (place[1] == branch, place[0] == remote))
    return {"repo": _address(remote), "sha": sha} | ({"branch": branch} if branch else {})


def revision(name: str) -> dict[str, Any] | None:
    """The resource for what this checkout knows as `name`: a branch, a tag, `HEAD~1`, a SHA."""
    if not (sha := _git("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")):
        return None
    ref = _git("rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", name)
    if ref.startswith("refs/heads/"):
        branch = ref.removeprefix("refs/heads/")
        return {"repo": _address(_push_remote(branch)), "branch": branch}
    for remote in _remotes():
        if ref.startswith(prefix := f"refs/remotes/{remote}/"):
            return {"repo": _address(remote), "branch": ref.removeprefix(prefix)}
    return {"repo": base_repository(), "sha": sha}


def _push_remote(branch: str) -> str:
    settings = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    remote, remotes = next(filter(None, map(_config, settings)), "."), _remotes()
    if remote == ".":
        return "origin" if "origin" in remotes else remotes[0]
    return remote


def _remotes() -> list[str]:
    if not _git("rev-parse", "--git-dir"):
        raise click.UsageError(f"This folder is not in a git checkout. {_ELSEWHERE}")
    if not (remotes := _git("remote").split()):
        raise click.UsageError(f"This checkout has no remote. {_ELSEWHERE}")
    return remotes


def _address(remote: str) -> str:
    """A remote's repository as a URL with no user or password in it."""
    if (found := _parsed(remote)) is None:
        raise click.UsageError(f"This checkout's remote is not on GitHub. {_ELSEWHERE}")
    return found.address


def _parsed(remote: str) -> Reference | None:
    # `gh pr checkout` puts a URL where a remote's name would be.
    for url in (_git("remote", "get-url", "--", remote), _config(f"remote.{remote}.url"), remote):
        with suppress(ValueError):
            if (found := parse_repository(url)).host:
                is_alias = found.host != "github.com" and not url.startswith("http")
                return _behind_ssh_alias(found) if is_alias else found
    return None


def _behind_ssh_alias(found: Reference) -> Reference:
    """`ssh -G` only prints the settings for a host."""
    host = re.search(r"^hostname (\S+)$", _output("ssh", "-G", "--", found.host or ""), re.M)
    return parse_repository(f"{host[1]}/{found.repo}") if host else found


def _config(name: str) -> str:
    return _git("config", "--get", name)


def _git(*arguments: str) -> str:
    return _output("git", *arguments)


def _output(*command: str) -> str:
    """What a program prints, or nothing if it fails or is not installed."""
    with suppress(OSError, subprocess.CalledProcessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return done.stdout.decode(errors="replace").strip()
    return ""
