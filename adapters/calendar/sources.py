"""Fetch a calendar's bytes, from a file or from the connection's feed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

import httpx
from pydantic import AfterValidator, SecretStr, model_validator

from wakeon.adapters.client import Client, web_url
from wakeon.adapters.contract import (
    AccessDenied,
    Allowance,
    Caller,
    Connection,
    Context,
    CouldNotLook,
    Throttled,
)
from wakeon.adapters.paths import MISSING, PathRefused, Reach
from wakeon.adapters.tokens import Variable, authorized, basic, fingerprint, secret

MAX_BYTES = 50_000_000
DEFAULT_VARIABLE = "WAKEON_CALENDAR_URL"
# Vendors publish no quota. This limit is wakeon's own, for each feed.
ALLOWANCE = Allowance(limit=720, window_seconds=3_600, reserve=0)


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (LookupError, ValueError, OSError):
        raise ValueError("give an IANA name, such as Europe/Berlin") from None


class CalendarConnection(Connection):
    # A public feed's address, or the variable that holds a private one's.
    url: SecretStr | None = None
    url_env: Variable | None = None
    # For all-day events, and for times that have no zone.
    timezone: Annotated[str, AfterValidator(_zone)] | None = None

    @model_validator(mode="after")
    def _one_feed(self) -> Self:
        if self.url and self.url_env:
            raise ValueError("give either `url` or `url_env`")
        return self


def read_file(path: str, caller: Caller, store_path: Path) -> bytes:
    """It blocks."""
    try:
        with Reach(caller, store_path).open(path) as file:
            data = file.read(MAX_BYTES + 1)
    except PathRefused as error:
        raise AccessDenied(str(error)) from None
    except MISSING:
        raise CouldNotLook(f"{path} does not exist") from None
    except OSError as error:
        raise CouldNotLook(f"{path} could not be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise CouldNotLook(f"{path} is over the limit of {MAX_BYTES:,} bytes")
    return data


def feed_address(context: Context[CalendarConnection]) -> str:
    """A secret: errors name only its host."""
    settings = context.settings
    if settings.url:
        given = settings.url.get_secret_value().strip()
    else:
        given = secret(context.environ, settings.url_env or DEFAULT_VARIABLE)
    address = re.sub(r"^webcals?://", "https://", given, flags=re.I)
    if web_url(address) is None:
        raise AccessDenied("the feed's address is not an https, http or webcal URL")
    return address


class Feed(Client):
    def __init__(self, address: str, context: Context[CalendarConnection]) -> None:
        super().__init__(address, context.now, seconds=60, keep_alive=False)
        self.fingerprint = fingerprint(address)
        self.quota = context.quota(f"{self.base_url.host} feed {self.fingerprint}", ALLOWANCE)

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        url = self.base_url
        return authorized(basic(url.username, url.password) if url.userinfo else None)

    async def fetch(self) -> bytes:
        url = self.base_url.copy_with(userinfo=b"")
        headers = {"accept": "text/calendar, */*;q=0.1", "cache-control": "no-cache"}
        try:
            reply = await self.get(url, headers=headers, conditional=True, max_bytes=MAX_BYTES)
        except Throttled as error:
            # The feed's quota must not pause the waits on files.
            raise CouldNotLook(str(error), retry_at=error.retry_at) from None
        if reply.status in (404, 410):
            raise AccessDenied(f"{url.host} has no such feed; its address may have been reset")
        return reply.ok().body
