"""A service that takes one token, which a connection names by its environment variable."""

import hashlib
import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from wakeon.adapters.client import Client
from wakeon.adapters.contract import (
    AccessDenied,
    Allowance,
    Caller,
    Connection,
    Context,
    Quota,
    RequestRefused,
)
from wakeon.adapters.targets import Address, check_allowed, secret


def _variable(text: str) -> str:
    # Errors quote this name, so a token that was pasted in its place must not pass.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,99}", text):
        raise ValueError("give the name of an environment variable, in capitals, not its value")
    return text


Variable = Annotated[str, AfterValidator(_variable)]


class TokenConnection(Connection):
    api_url: Address
    token_env: Variable


class TokenClient(Client):
    def __init__(self, context: Context[Any]) -> None:
        settings: TokenConnection = context.settings
        super().__init__(settings.api_url, context.now)
        self.variable = settings.token_env
        self._context = context

    @property
    def token(self) -> str:
        return secret(self._context.environ, self.variable)

    @property
    def credential(self) -> str:
        """A name for the token that gives nothing away."""
        return f"{self.base_url.host} token {fingerprint(self.token)}"

    def quota_of(self, pool: str, allowance: Allowance) -> Quota:
        return self._context.quota(f"{self.credential} ({pool})", allowance)


def check_still_allowed(name: str, patterns: Sequence[str], setting: str, caller: Caller) -> None:
    """The settings can change during a wait, and so can what the resource belongs to."""
    try:
        check_allowed(name, patterns, setting, caller)
    except RequestRefused as refusal:
        raise AccessDenied(str(refusal)) from None


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
