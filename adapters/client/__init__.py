"""The one guarded HTTP client. Every adapter's requests go through it.

It bounds each request in time and in decompressed size, spends quota first, sends credentials
only to their own origin, and turns every failure into a `CouldNotLook` that holds no secret.
A provider subclasses it and overrides `credentials`, `is_throttling` and `check`.
"""

import asyncio
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any

import httpx

from wakeon.adapters.client.etags import ETags
from wakeon.adapters.client.paging import MAX_PAGES, every_page
from wakeon.adapters.client.reply import Payload, Reply
from wakeon.adapters.client.urls import same_origin, web_url
from wakeon.adapters.client.wire import Wire
from wakeon.adapters.contract import AccessDenied, CouldNotLook, Quota

__all__ = ["Client", "Payload", "Reply", "every_page", "same_origin", "web_url"]

MAX_BODY_BYTES = 20_000_000
MAX_RETRY_AFTER_SECONDS = 86_400
_MAX_REDIRECTS = 5


class Client:
    def __init__(
        self,
        base_url: str,
        now: Callable[[], float],
        *,
        quota: Quota | None = None,
        tls: ssl.SSLContext | None = None,
        seconds: float = 30,
        keep_alive: bool = True,
    ) -> None:
        self.base_url = httpx.URL(base_url)
        self.now = now
        self.quota = quota
        self._tls = tls
        self._seconds = seconds
        self._keep_alive = keep_alive
        self._wire: Wire | None = None
        self._etags = ETags()

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        """The secret headers for a request. It is asked only for the base URL's origin."""
        return {}

    def is_throttling(self, reply: Reply) -> bool:
        """Whether the provider asks for fewer requests, in whichever way it says so."""
        return reply.status == 429 or (reply.status == 503 and "retry-after" in reply.headers)

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        """Raise for a reply that tells nothing about the resource. It also sees each 304."""
        host = reply.url.host
        if self.is_throttling(reply):
            reason, seconds = f"{host} asks for fewer requests", self.retry_after(reply)
            if quota is not None:
                await quota.pause(reason, seconds)
            raise CouldNotLook(reason, retry_at=self.now() + (60 if seconds is None else seconds))
        if reply.status in (401, 403):
            raise AccessDenied(f"{host} denied access (HTTP {reply.status}); check the credential")
        if reply.status >= 500:
            reply.ok()

    async def request(
        self,
        method: str,
        url: str | httpx.URL,
        *,
        params: Mapping[str, str | int] | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        quota: Quota | None = None,
        cost: float = 1,
        conditional: bool = False,
        redirects: bool = True,
        max_bytes: int = MAX_BODY_BYTES,
        keep_tail: int | None = None,
        connect_to: list[str] | None = None,
    ) -> Reply:
        """Send one request. A `url` that starts with a slash is appended to the base URL.

        `conditional` reuses the last reply while its ETag holds. `keep_tail` keeps only the
        body's last bytes, and 0 leaves the body unread. `connect_to` gives addresses that were
        already resolved and allowed, so it follows no redirect. `headers` go to any origin:
        secrets belong in `credentials`.
        """
        quota = quota or self.quota
        seconds = self._seconds
        wire = await self._open()

        async def exchange(request: httpx.Request, charged: Quota | None) -> Reply:
            nonlocal seconds
            began = time.monotonic()
            reply = await wire.send(request, seconds, max_bytes, keep_tail, connect_to)
            seconds -= time.monotonic() - began
            await self.check(reply, charged)
            return reply

        try:
            if isinstance(url, str) and url.startswith("/"):
                url = str(self.base_url).rstrip("/") + url
            target = httpx.URL(url).copy_merge_params(params) if params else httpx.URL(url)
            for _ in range(_MAX_REDIRECTS + 1):
                request = await self._prepare(method, target, json, headers or {})
                charged = quota if self._is_own(target) else None
                if charged is not None:
                    await charged.spend(cost)
                send = partial(exchange, request, charged)
                reply = await (self._etags.ask(request, keep_tail, send) if conditional else send())
                if not (reply.is_redirect and redirects and connect_to is None):
                    return reply
                target = self._redirected(reply, method)
        except (httpx.InvalidURL, UnicodeError):
            raise CouldNotLook("an address or a header is not valid") from None
        raise CouldNotLook(f"{target.host} redirects too often")

    async def get(self, url: str | httpx.URL, **options: Any) -> Reply:
        return await self.request("GET", url, **options)

    async def pages(
        self,
        url: str | httpx.URL,
        *,
        params: Mapping[str, str | int] | None = None,
        following: Callable[[Reply], httpx.URL | None] = lambda reply: reply.next_page,
        max_pages: int = MAX_PAGES,
        **options: Any,
    ) -> list[Reply]:
        """Every page, or `CouldNotLook`: never a part. By default it follows `Link` headers."""

        async def fetch(page: httpx.URL | None) -> Reply:
            return await self.get(page or url, params=None if page else params, **options)

        def next_page(reply: Reply) -> httpx.URL | None:
            if (page := following(reply)) and not same_origin(page, reply.url):
                raise CouldNotLook(f"{reply.url.host} links its next page to another origin")
            return page

        return await every_page(fetch, next_page, max_pages)

    def retry_after(self, reply: Reply) -> float | None:
        value = reply.headers.get("retry-after", "").strip()
        with suppress(ValueError, OverflowError):
            if value.isdecimal():
                return min(int(value), MAX_RETRY_AFTER_SECONDS)
            date = parsedate_to_datetime(value)
            seconds: float = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - self.now()
            return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)
        return None

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()

    async def _open(self) -> Wire:
        if self._wire is None:
            tls = self._tls or await asyncio.to_thread(_default_tls)
            self._wire = self._wire or Wire(tls, self._seconds, self._keep_alive)
        return self._wire

    def _is_own(self, url: httpx.URL) -> bool:
        return same_origin(url, self.base_url)

    async def _prepare(
        self, method: str, url: httpx.URL, body: Any, headers: Mapping[str, str]
    ) -> httpx.Request:
        if not web_url(url):
            raise httpx.InvalidURL("")
        request = httpx.Request(
            method, url, json=body, headers={"user-agent": "wakeon", "accept-encoding": "gzip"}
        )
        request.headers.update(headers)
        if self._is_own(url):
            secret = await self.credentials(request)
            if not all(map(_is_header_value, secret.values())):
                raise AccessDenied(f"the credential for {url.host} holds an invalid character")
            request.headers.update(secret)
        return request

    def _redirected(self, reply: Reply, method: str) -> httpx.URL:
        try:
            target = reply.url.join(reply.headers["location"])
        except ValueError:
            raise httpx.InvalidURL("") from None
        leaves = not same_origin(target, reply.url)
        downgrades = reply.url.scheme == "https" and target.scheme != "https"
        if downgrades or (leaves and method not in ("GET", "HEAD")):
            raise CouldNotLook(f"{reply.url.host} redirects to an address that is not safe")
        return target


def _is_header_value(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip()


_default_tls = cache(httpx.create_ssl_context)
