"""What a project's page on a Python index says, in either form of the simple repository API."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote

from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from wakeon.adapters.client import Payload, Reply
from wakeon.adapters.contract import CouldNotLook, Pending, Satisfied

ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"


class _File(Payload, frozen=True):
    filename: str
    # True, or the reason.
    yanked: bool | str | None = False


class _Page(Payload, frozen=True):
    files: tuple[_File, ...]


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.files: list[tuple[str, bool]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and (link := attributes.get("href")):
            filename = unquote(re.split("[?#]", link)[0].rpartition("/")[2])
            self.files.append((filename, "data-yanked" in attributes))


class File(NamedTuple):
    name: str
    version: Version
    yanked: bool


# By version, without its local part.
Releases = Mapping[Version, list[File]]


def normalise(name: str, version: str) -> tuple[str, str]:
    try:
        name = canonicalize_name(name, validate=True)
    except ValueError:
        raise ValueError("`name` is not a Python project's name; leave out any extras") from None
    try:
        return name, str(Version(version))
    except ValueError:
        raise ValueError("`version` must be one exact version, such as 1.4.2 or 2.0rc1") from None


def path(name: str) -> str:
    return f"/{name}/"


def parse(reply: Reply, name: str) -> Releases:
    releases = defaultdict(list)
    for filename, yanked in _files(reply):
        with suppress(ValueError):
            reader = parse_wheel_filename if filename.endswith(".whl") else parse_sdist_filename
            project, version, *_ = reader(filename)
            if project == name:
                releases[Version(version.public)].append(File(filename, version, yanked))
    return dict(releases)


def _files(reply: Reply) -> Iterator[tuple[str, bool]]:
    if reply.media_type.endswith("json"):
        yield from ((each.filename, bool(each.yanked)) for each in reply.parse(_Page).files)
    elif reply.media_type.endswith("html"):
        links = _Links()
        with suppress(AssertionError):  # how html.parser rejects a malformed declaration
            links.feed(reply.body.decode(errors="replace"))
        yield from links.files
    else:
        raise CouldNotLook(f"{reply.url.host} does not answer as a Python index does")


def evaluate(
    releases: Releases, name: str, version: str, pattern: str | None
) -> Pending | Satisfied:
    """As for pip, `1.0` is also met by `1.0.0` and `1.0+cpu`."""
    wanted = Specifier(f"=={version}", prereleases=True)
    files = [
        each
        for each in releases.get(Version(Version(version).public), ())
        if each.version in wanted
    ]
    if not files:
        return Pending(f"not published yet; the highest is {max(releases, default='none')}")
    usable = sorted(each.name for each in files if not each.yanked)
    if not usable:
        return Pending(f"{version} is yanked")
    matching = [each for each in usable if fnmatchcase(each, pattern or "*")]
    if not matching:
        return Pending(f"no file matches {pattern} yet; {version} has {len(usable)}", usable)
    return Satisfied(f"{name} {version} is published", "success", {"files": matching}, version)
