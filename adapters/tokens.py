"""Credentials, which a connection names by their environment variables and never holds."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Annotated, Any

import httpx
from pydantic import AfterValidator

from wakeon.adapters.client import Client
from wakeon.adapters.contract import AccessDenied, Allowance, Connection, Context, Quota
from wakeon.adapters.targets import Address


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
    """For a service that takes one token."""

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

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        return authorized(f"Bearer {self.token}")

    def quota_of(self, pool: str, allowance: Allowance) -> Quota:
        return self._context.quota(f"{self.credential} ({pool})", allowance)


def secret(environ: Mapping[str, str], variable: str) -> str:
    if value := environ.get(variable, "").strip():
        return value
    raise AccessDenied(f"the variable {variable} is not set where wakeon runs")


def basic(username: str, password: str) -> str:
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"


def authorized(authorization: str | None) -> dict[str, str]:
    return {"authorization": authorization} if authorization else {}


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
