"""What `continue` mode compares: where a checkout stands, and whether its files have changed.

This runs outside the agent's sandbox, on a repository whose configuration the agent may have
written. It therefore avoids `git status`, which runs the filters named there.
"""

import hashlib
import os
import stat
import subprocess
from pathlib import Path

GIT_SECONDS = 20


class NoCheckout(Exception):
    """The folder is not a git checkout with a commit, or git cannot read it."""


def _git(folder: Path, *arguments: str) -> bytes:
    # Variables such as GIT_DIR would point every workspace at one repository.
    environment = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=GIT_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise NoCheckout from error


def position(folder: Path) -> dict[str, str]:
    """The repository, branch and revision that are checked out."""
    lines = _git(folder, "rev-parse", "--show-toplevel", "HEAD", "--symbolic-full-name", "HEAD")
    repository, revision, branch = lines.decode(errors="replace").rstrip("\n").rsplit("\n", 2)
    return {"repository": repository, "branch": branch, "revision": revision}


def fingerprint(folder: Path) -> str:
    """Changes when the index does, or any file that git does not ignore."""
    top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
    digest = hashlib.sha256(_git(top, "ls-files", "-z", "--stage"))
    names = _git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in names.split(b"\0")[:-1]:
        digest.update(b"%b\0%b\0" % (name, _stamp(top / os.fsdecode(name)).encode()))
    return digest.hexdigest()


def _stamp(path: Path) -> str:
    try:
        status = path.lstat()
    except OSError:
        return "missing"
    if stat.S_ISDIR(status.st_mode) and (path / ".git").exists():
        return fingerprint(path)
    # The change time catches an edit that keeps the size and restores the modification time.
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
