"""A Python index or an npm registry, with the credential for it."""

import asyncio
import hashlib
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import httpx

from wakeon.adapters.client import Client, Reply
from wakeon.adapters.contract import AccessDenied, Allowance, Context
from wakeon.adapters.targets import address
from wakeon.adapters.tokens import authorized, basic

# npm calls five million requests a month acceptable. Python's indexes state no limit.
ALLOWANCE = Allowance(limit=6_700, window_seconds=3_600)
MAX_DOCUMENT_BYTES = 100_000_000


@dataclass(frozen=True)
class Index:
    # Some services put a token in the path, so only `id` and `host` are stored or shown.
    url: str = field(repr=False)
    authorization: str | None = field(default=None, repr=False)
    ca_file: str | None = None

    @classmethod
    def at(cls, url: str, ca_file: str | None = None) -> "Index | None":
        """Take any password out of the URL. None for what is not on the web, such as a folder."""
        try:
            parsed = httpx.URL(url)
            clean = address(str(parsed.copy_with(userinfo=b"")))
        except (ValueError, httpx.InvalidURL):
            return None
        login = basic(parsed.username, parsed.password) if parsed.userinfo else None
        return cls(clean, login, ca_file)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:16]

    @cached_property
    def host(self) -> str:
        return httpx.URL(self.url).netloc.decode()


class IndexClient(Client):
    def __init__(self, index: Index, context: Context[Any], tls: ssl.SSLContext | None) -> None:
        quota = context.quota(f"package {index.host}", ALLOWANCE)
        super().__init__(index.url, context.now, quota=quota, tls=tls)
        self._authorization = index.authorization

    @classmethod
    async def open(cls, index: Index, context: Context[Any]) -> "IndexClient":
        if not index.ca_file:
            return cls(index, context, None)
        try:
            tls = await asyncio.to_thread(ssl.create_default_context, cafile=index.ca_file)
        except OSError:
            raise AccessDenied(f"{index.ca_file} is not a readable file of certificates") from None
        return cls(index, context, tls)

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        return authorized(self._authorization)

    async def document(self, path: str, accept: str) -> Reply:
        headers = {"accept": accept}
        return await self.get(path, headers=headers, conditional=True, max_bytes=MAX_DOCUMENT_BYTES)
