"""The credential that `docker login` saved for a registry."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from wakeon.adapters.client import Payload
from wakeon.adapters.contract import AccessDenied, CouldNotLook
from wakeon.adapters.programs import home, output_of
from wakeon.adapters.tokens import basic


class _Saved(Payload, frozen=True):
    auth: str | None = None
    username: str | None = None
    password: str | None = None

    @property
    def authorization(self) -> str | None:
        if self.auth:
            return f"Basic {self.auth.strip()}"
        return basic(self.username, self.password) if self.username and self.password else None


class _Config(Payload, frozen=True):
    auths: dict[str, _Saved] = Field(default_factory=dict)
    helpers: dict[str, str] = Field(default_factory=dict, alias="credHelpers")
    store: str | None = Field(default=None, alias="credsStore")


class _Answer(Payload, frozen=True):
    username: str = Field(alias="Username")
    secret: str = Field(alias="Secret")


async def docker_login(host: str, environ: Mapping[str, str]) -> str | None:
    """An `Authorization` header, or None."""
    path = Path(environ.get("DOCKER_CONFIG") or home(environ) / ".docker") / "config.json"
    try:
        text = await asyncio.to_thread(path.read_text, "utf-8-sig")
        config = _Config.model_validate_json(text.strip() or "{}")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise AccessDenied(f"{path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise AccessDenied(f"{path} is not the JSON that `docker login` writes") from None
    # Older entries are whole URLs.
    server = next((each for each in config.auths if _host_of(each) == host), None)
    if helper := config.helpers.get(host) or (server and config.store):
        command = [f"docker-credential-{helper}", "get"]
        try:
            output = await output_of(command, environ, stdin=server or host)
            answer = _Answer.model_validate_json(output)
        except (CouldNotLook, ValueError):
            # A helper also fails when it holds nothing, and a public image needs nothing.
            return None
        return basic(answer.username, answer.secret)
    return config.auths[server].authorization if server else None


def _host_of(server: str) -> str:
    return re.sub(r"^https?://", "", server).partition("/")[0].lower()
