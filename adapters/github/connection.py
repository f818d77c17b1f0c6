"""What a GitHub connection's table may say."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from wakeon.adapters.allowlist import is_loopback
from wakeon.adapters.contract import Connection
from wakeon.adapters.github.references import web_host
from wakeon.adapters.tokens import Variable


def _an_api_url(text: str) -> str:
    parts = urlsplit(text := text.strip().rstrip("/"))
    host = parts.hostname or ""
    safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
    if not (safe and host) or parts.username or parts.query or host == "github.com":
        raise ValueError(
            "give https://api.github.com, https://HOST/api/v3 for Enterprise Server, "
            "or https://api.NAME.ghe.com"
        )
    return text


class GitHubConnection(Connection):
    api_url: Annotated[str, AfterValidator(_an_api_url)] = "https://api.github.com"
    token_env: Variable | None = None
    webhook_port: int | None = Field(default=None, gt=0, lt=65536)
    webhook_address: str = "127.0.0.1"
    webhook_secret_env: Variable | None = None

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if (self.webhook_port is None) != (self.webhook_secret_env is None):
            raise ValueError("webhooks need both `webhook_port` and `webhook_secret_env`")
        return self

    def serves(self, host: str | None) -> bool:
        """Whether a URL on `host` belongs here. A server on loopback stands in for github.com."""
        own = web_host(self.api_url)
        return host in (None, own) or (host == "github.com" and is_loopback(own))
