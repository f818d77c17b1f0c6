"""Where a connection looks, and which of the things there an agent may name.

Check in `pin`, and again in `evaluate`: the Host can change its settings during a wait.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from wakeon.adapters.client import web_url
from wakeon.adapters.contract import AccessDenied, Caller, RequestRefused, Resource
from wakeon.adapters.values import ONE_OR_MORE, Text


def address(text: str) -> str:
    if (url := web_url(text)) is None:
        raise ValueError("give a whole address, such as https://example.com")
    if url.userinfo or url.query or url.fragment:
        raise ValueError("it is stored, so it may hold no password or query")
    return str(url).rstrip("/")


# A server's URL, with no secret in it and no slash at its end.
Address = Annotated[Text, AfterValidator(address)]
# Shell patterns for what agents may name on a connection.
Patterns = Annotated[tuple[Text, ...], Field(max_length=1_000), ONE_OR_MORE]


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
        raise AccessDenied(
            f"`{name}` is not among this connection's `{setting}`: {', '.join(patterns) or 'none'}"
        )


def check_unchanged(pinned: str | None, current: str | None, setting: str, caller: Caller) -> None:
    """An agent loses a server when its connection is pointed at another."""
    if caller.role != "person" and pinned != current:
        raise AccessDenied(f"the connection's `{setting}` has changed since the wait began")
