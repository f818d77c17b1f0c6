"""Read the lists that `sha256sum` and its relatives write, and wakeon's JSON form."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints

from wakeon.adapters.file.conditions import PathText
from wakeon.messages.base import Model
from wakeon.messages.errors import WakeonError
from wakeon.messages.validation import parse

MAX_BYTES = 64 << 20
MAX_FILES = 200_000

_BY_LENGTH = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_GNU = re.compile(r"(?P<escaped>\\)?(?P<digest>[0-9a-fA-F]+)[ \t]+\*?(?P<name>.+)")
_BSD = re.compile(r"(?P<escaped>\\)?(?P<tag>[\w-]+) ?\((?P<name>.+)\) ?= ?(?P<digest>[0-9a-fA-F]+)")
_ESCAPES = {"n": "\n", "r": "\r"}


class Unreadable(WakeonError):
    """Not a manifest, or not yet a whole one."""


class Listed(NamedTuple):
    name: str
    size: int | None = None
    algorithm: str | None = None
    digest: str | None = None


def _hex(length: int) -> StringConstraints:
    pattern = rf"^\s*[0-9a-fA-F]{{{length}}}\s*$"
    return StringConstraints(strip_whitespace=True, to_lower=True, pattern=pattern)


class _JsonFile(Model):
    """An unknown field is an error, because it may be a checksum that would go unchecked."""

    path: PathText
    size: int | None = Field(default=None, ge=0)
    sha512: Annotated[str, _hex(128)] | None = None
    sha256: Annotated[str, _hex(64)] | None = None
    sha1: Annotated[str, _hex(40)] | None = None
    md5: Annotated[str, _hex(32)] | None = None

    def listed(self) -> Listed:
        digest = self.sha512 or self.sha256 or self.sha1 or self.md5
        return Listed(self.path, self.size, digest and _BY_LENGTH[len(digest)], digest)


def _named(entry: Any) -> Any:
    return {"path": entry} if isinstance(entry, str) else entry


class _JsonManifest(Model):
    model_config = ConfigDict(extra="ignore")

    files: list[Annotated[_JsonFile, BeforeValidator(_named)]] = Field(fail_fast=True)


def read_manifest(data: bytes) -> list[Listed]:
    if len(data) > MAX_BYTES:
        raise Unreadable(f"it is over {MAX_BYTES >> 20} MiB. Is this the list of files?")
    encoding = json.detect_encoding(data)
    # File names are bytes, and need not be valid text.
    text = data.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    files = _from_json(text) if text.lstrip()[:1] in ("{", "[") else list(_from_lines(text))
    if len(files) > MAX_FILES:
        raise Unreadable(f"it lists over {MAX_FILES:,} files. Split it, and wait on a group.")
    if any("\0" in each.name for each in files):
        raise Unreadable("a file's name holds a NUL character")
    # They are UTF-8 on disk, whatever the locale of this process.
    return [
        each._replace(name=os.fsdecode(each.name.encode(errors="surrogateescape")))
        for each in files
    ]


def _from_json(text: str) -> list[Listed]:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise Unreadable(f"its JSON breaks off or is invalid at line {error.lineno}") from None
    except (RecursionError, ValueError):
        raise Unreadable("its JSON is nested too deeply or holds a huge number") from None
    data = {"files": data} if isinstance(data, list) else data
    return [each.listed() for each in parse(_JsonManifest, data, error=Unreadable).files]


def _from_lines(text: str) -> Iterator[Listed]:
    for number, line in enumerate(re.split("\r\n?|\n", text), 1):
        line = line.strip()
        if not line or line.startswith("#"):
            continue
        listed = _from_line(line) if len(line) <= 10_000 else None
        if listed is None:
            raise Unreadable(f"line {number} is not `CHECKSUM  NAME` or `SHA256 (NAME) = CHECKSUM`")
        yield listed


def _from_line(line: str) -> Listed | None:
    if match := _GNU.fullmatch(line):
        algorithm = _BY_LENGTH.get(len(match["digest"]), "")
    elif match := _BSD.fullmatch(line):
        algorithm = match["tag"].lower().replace("sha2-", "sha").replace("-", "_")
    else:
        return None
    name, digest = match["name"], match["digest"].lower()
    if algorithm not in hashlib.algorithms_guaranteed:
        return None
    if hashlib.new(algorithm, usedforsecurity=False).digest_size * 2 != len(digest):
        return None
    if match["escaped"]:
        name = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), name)
    return Listed(name, None, algorithm, digest)
