"""What a package's document on an npm registry says."""

import re
from typing import Any

from pydantic import Field

from wakeon.adapters.client import Payload, Reply
from wakeon.adapters.contract import CouldNotLook, Pending, Satisfied

ACCEPT = "application/vnd.npm.install-v1+json, application/json;q=0.8"
_NAME = re.compile(r"(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*", re.ASCII)
# npm drops build metadata when it publishes.
_VERSION = re.compile(r"[=v]?(\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?)(\+[0-9A-Za-z.-]+)?", re.ASCII)


class _Dist(Payload, frozen=True):
    integrity: Any = None


class _Release(Payload, frozen=True):
    dist: _Dist = _Dist()
    deprecated: Any = None


class Releases(Payload, frozen=True):
    name: str
    # An unpublished package has neither of these.
    versions: dict[str, _Release] = Field(default_factory=dict)
    tags: dict[str, str] = Field(default_factory=dict, alias="dist-tags")


def normalise(name: str, version: str) -> tuple[str, str]:
    if len(name) > 214 or not _NAME.fullmatch(name):
        raise ValueError("`name` is not an npm package's name, such as left-pad or @scope/name")
    if not (exact := _VERSION.fullmatch(version)):
        raise ValueError("For npm, give one exact version of three numbers, not a range or a tag")
    return name, exact[1]


def path(name: str) -> str:
    return f"/{name.replace('/', '%2f')}"


def parse(reply: Reply, name: str) -> Releases:
    releases = reply.parse(Releases)
    if releases.name.lower() != name.lower():
        raise CouldNotLook(f"{reply.url.host} answered about another package")
    return releases


def evaluate(releases: Releases, name: str, version: str, tag: str | None) -> Pending | Satisfied:
    release = releases.versions.get(version)
    if release is None:
        return Pending(f"not published yet; the latest is {releases.tags.get('latest', 'none')}")
    tags = sorted(each for each, target in releases.tags.items() if target == version)
    if tag and tag not in tags:
        return Pending(f"published, but `{tag}` points to {releases.tags.get(tag, 'nothing')}")
    facts = {"tags": tags, "integrity": release.dist.integrity, "deprecated": release.deprecated}
    evidence = {key: value for key, value in facts.items() if value}
    return Satisfied(f"{name}@{version} is published", "success", evidence, version)
