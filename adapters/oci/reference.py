"""An image's name, by the grammar that `docker pull` uses."""

import re
from typing import NamedTuple

DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_HOST = re.compile(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?", re.ASCII)
_COMPONENT = re.compile(r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


class Reference(NamedTuple):
    # None when the name leaves the registry to the connection.
    host: str | None
    repository: str
    tag: str | None
    digest: str | None

    def __str__(self) -> str:
        name = "/".join(filter(None, (self.host, self.repository)))
        return "@".join(filter(None, (f"{name}:{self.tag}" if self.tag else name, self.digest)))


def parse_reference(image: str) -> Reference:
    name, at, digest = re.sub(r"^(docker|oci)://", "", image).partition("@")
    if "://" in name:
        raise ValueError("write it as for `docker pull`, such as registry.example.com/app:1.2")
    if at and not DIGEST.fullmatch(digest):
        raise ValueError("a digest is `sha256:` and 64 hexadecimal digits")
    first, slash, rest = name.partition("/")
    host = None
    if slash and (first == "localhost" or "." in first or ":" in first):
        host, name = first.lower(), rest
        if not _HOST.fullmatch(host):
            raise ValueError("the registry's host name is not valid")
    repository, colon, tag = name.partition(":")
    if len(repository) > 255 or not all(map(_COMPONENT.fullmatch, repository.split("/"))):
        raise ValueError("a repository's name has lower-case letters, digits, `/`, `.`, `-`, `_`")
    if colon and not _TAG.fullmatch(tag):
        raise ValueError("give one exact tag, of at most 128 letters, digits, `.`, `-` and `_`")
    return Reference(host, repository, tag or (None if digest else "latest"), digest or None)
