"""An object's address, as the AWS command line writes it."""

import re
from typing import NamedTuple

MAX_KEY_BYTES = 1_024


class Location(NamedTuple):
    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def parse_location(url: str) -> Location:
    """The key is taken as typed: `%`, `?`, `#` and `*` are ordinary characters in it."""
    match = re.fullmatch(r"(?is:s3[an]?://([^/]*)/?(.*))", url)
    if match is None:
        raise ValueError("write it as s3://bucket/key; the server's address is set apart from it")
    bucket, key = match.groups()
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{1,254}", bucket, re.ASCII):
        raise ValueError("a bucket's name has only letters, digits, `.`, `-` and `_`")
    if not key or key.endswith("/"):
        raise ValueError("name one object; for a folder, a marker that is written last")
    if len(key.encode()) > MAX_KEY_BYTES:
        raise ValueError(f"a key has at most {MAX_KEY_BYTES:,} bytes")
    if {".", ".."} & set(key.split("/")):
        raise ValueError("a key with a `.` or `..` part cannot be read faithfully over HTTP")
    return Location(bucket, key)
