"""What the sources that read clusters, buckets and registries share about where they may look."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import httpx
from pydantic import AfterValidator, Field, StringConstraints

from wakeon.adapters.contract import AccessDenied, Caller, RequestRefused, Resource

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]


def address(text: str) -> str:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise ValueError("it is not a valid URL") from None
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65_535:
        raise ValueError("give a whole address, such as https://example.com")
    if url.userinfo or url.query or url.fragment:
        raise ValueError("it is stored, so it may hold no password or query")
    return str(url).rstrip("/")


# A server's URL, with no secret in it and no slash at its end.
Address = Annotated[Text, AfterValidator(address)]
# Shell patterns for what agents may name on a connection.
Patterns = Annotated[tuple[Text, ...], Field(max_length=1_000)]


def only_for_people(resource: Resource, caller: Caller, *fields: str) -> None:
    """These fields choose a server or a credential, which for an agent only the Host does."""
    for field in fields:
        if caller.role != "person" and getattr(resource, field) is not None:
            raise RequestRefused(
                f"An agent cannot set `resource.{field}`. Leave it out, or use `connection` to "
                "choose among the connections that the Host has configured."
            )


def check_allowed(name: str, patterns: Sequence[str], setting: str, caller: Caller) -> None:
    if caller.role != "person" and not any(fnmatchcase(name, each) for each in patterns):
        raise RequestRefused(
            f"`{name}` is not among this connection's `{setting}`: {', '.join(patterns) or 'none'}."
        )


def secret(environ: Mapping[str, str], variable: str) -> str:
    """The value of a variable that a connection names."""
    if value := environ.get(variable, "").strip():
        return value
    raise AccessDenied(f"the variable {variable} is not set where wakeon runs")


def basic(username: str, password: str) -> str:
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"


def same_origin(one: str | httpx.URL, other: str | httpx.URL) -> bool:
    first, second = httpx.URL(one), httpx.URL(other)
    return (first.scheme, first.netloc) == (second.scheme, second.netloc)


def home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())
