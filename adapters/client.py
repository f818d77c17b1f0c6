"""The one guarded HTTP client. Every adapter's requests go through it.

It bounds each request in time and in decompressed size, spends quota first, sends credentials
only to their own origin, and turns every failure into a `CouldNotLook` that holds no secret.
A provider subclasses it and overrides `credentials` and `check`.
"""

import asyncio
import hashlib
import json
import socket
import ssl
import time
import urllib.request
import zlib
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache, reduce
from operator import getitem
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, TypeAdapter

from wakeon.adapters.allowlist import host_name, is_loopback
from wakeon.adapters.contract import AccessDenied, CouldNotLook, Quota

T = TypeVar("T")

MAX_BODY_BYTES = 20_000_000
MAX_LIST_BYTES = 200_000_000
MAX_CACHE_BYTES = 64_000_000
MAX_RETRY_AFTER_SECONDS = 86_400
_MAX_REDIRECTS = 5
_CAUSES = (
    (httpx.ConnectError | httpx.ConnectTimeout, "no connection"),
    (httpx.ProxyError, "the proxy refused"),
    (httpx.NetworkError | httpx.RemoteProtocolError, "the answer broke off or is not HTTP"),
    (zlib.error, "the answer is not valid gzip"),
)


class Payload(BaseModel, frozen=True, defer_build=True):
    """The base for a provider's JSON: fields that are not declared are ignored."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    url: httpx.URL
    # The server answered 304, and this is the reply that its ETag stands for.
    unchanged: bool = False

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise CouldNotLook(f"{self.url.host} did not answer with JSON") from None

    def parse(self, shape: type[T], *path: str) -> T:
        """The body, or its part at `path`, as a `Payload` or any type that pydantic knows."""
        validator: TypeAdapter[T] = _validator(shape)  # type: ignore[arg-type]
        try:
            if path:
                return validator.validate_python(reduce(getitem, path, self.json()))
            return validator.validate_json(self.body)
        except (ValueError, LookupError, TypeError):
            raise CouldNotLook(f"{self.url.host} answered in an unexpected form") from None

    def ok(self) -> "Reply":
        if not 200 <= self.status < 300:
            raise CouldNotLook(f"{self.url.host} answered HTTP {self.status}")
        return self

    @property
    def next_page(self) -> httpx.URL | None:
        link = httpx.Response(self.status, headers={"link": self.headers.get("link", "")}).links
        try:
            return self.url.join(link["next"]["url"]) if "next" in link else None
        except (httpx.InvalidURL, ValueError):
            raise CouldNotLook(f"{self.url.host} links to a page that is not a URL") from None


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
        self._transports: dict[tuple[str | None, bool], httpx.AsyncHTTPTransport] = {}
        self._cache: OrderedDict[bytes, Reply] = OrderedDict()
        self._cached_bytes = 0

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        """The secret headers for a request. It is asked only for the base URL's origin."""
        return {}

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        """Raise for a reply that tells nothing about the resource. It also sees each 304."""
        host = reply.url.host
        if reply.status == 429 or (reply.status == 503 and "retry-after" in reply.headers):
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
        connect_to: str | Sequence[str] | None = None,
    ) -> Reply:
        """Send one request. A `url` that starts with a slash is appended to the base URL.

        `conditional` reuses the last reply while its ETag holds. `keep_tail` keeps only the
        body's last bytes, and 0 leaves the body unread. `connect_to` gives addresses that were
        already resolved and allowed, so it follows no redirect. `headers` go to any origin:
        secrets belong in `credentials`.
        """
        quota = quota or self.quota
        addresses = [connect_to] if isinstance(connect_to, str) else connect_to
        seconds = self._seconds
        try:
            if isinstance(url, str) and url.startswith("/"):
                url = str(self.base_url).rstrip("/") + url
            target = httpx.URL(url).copy_merge_params(params) if params else httpx.URL(url)
            for _ in range(_MAX_REDIRECTS + 1):
                request = await self._prepare(method, target, json, headers or {})
                charged = quota if self._is_own(target) else None
                if charged is not None:
                    await charged.spend(cost)
                identity = _identity(request, keep_tail) if conditional else None
                cached = self._cache.get(identity) if identity else None
                if cached is not None:
                    request.headers["if-none-match"] = cached.headers["etag"]
                began = time.monotonic()
                reply = await self._send(request, seconds, max_bytes, keep_tail, addresses)
                seconds -= time.monotonic() - began
                await self.check(reply, charged)
                moved = reply.status in (301, 302, 303, 307, 308) and "location" in reply.headers
                if not (moved and redirects and connect_to is None):
                    return self._remember(identity, reply, cached) if identity else reply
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
        max_pages: int = 100,
        **options: Any,
    ) -> list[Reply]:
        """Every page, or `CouldNotLook`: never a part. By default it follows `Link` headers."""
        replies = [(await self.get(url, params=params, **options)).ok()]
        while (page := following(replies[-1])) is not None:
            if _origin(page) != _origin(replies[0].url):
                raise CouldNotLook(f"{replies[0].url.host} links its next page to another origin")
            if len(replies) >= max_pages:
                raise CouldNotLook(f"the list at {page.host} has more than {max_pages} pages")
            if any(page == reply.url for reply in replies):
                raise CouldNotLook(f"the pages at {page.host} link in a circle")
            if sum(len(reply.body) for reply in replies) > MAX_LIST_BYTES:
                raise CouldNotLook(f"the list at {page.host} has over {MAX_LIST_BYTES:,} bytes")
            replies.append((await self.get(page, **options)).ok())
        return replies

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
        while self._transports:
            await self._transports.popitem()[1].aclose()

    def _is_own(self, url: httpx.URL) -> bool:
        return _origin(url) == _origin(self.base_url)

    async def _prepare(
        self, method: str, url: httpx.URL, body: Any, headers: Mapping[str, str]
    ) -> httpx.Request:
        if not is_web_url(url):
            raise httpx.InvalidURL("")
        request = httpx.Request(
            method, url, json=body, headers={"user-agent": "wakeon", "accept-encoding": "gzip"}
        )
        request.headers.update(headers)
        request.extensions = {"trace": _redact}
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
        leaves = _origin(target) != _origin(reply.url)
        downgrades = reply.url.scheme == "https" and target.scheme != "https"
        if downgrades or (leaves and method not in ("GET", "HEAD")):
            raise CouldNotLook(f"{reply.url.host} redirects to an address that is not safe")
        return target

    async def _send(
        self,
        request: httpx.Request,
        seconds: float,
        max_bytes: int,
        keep_tail: int | None,
        addresses: Sequence[str] | None,
    ) -> Reply:
        url = request.url
        try:
            # httpx's own time limits are per read, which a dripping answer never reaches.
            async with asyncio.timeout(seconds):
                response = await self._open(request, addresses)
                try:
                    body = await _read(response, url.host, max_bytes, keep_tail)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise CouldNotLook(f"{url.host} did not answer in {self._seconds:g} s") from None
        except (httpx.HTTPError, OSError, zlib.error) as error:
            raise CouldNotLook(f"{url.host} could not be read: {_cause(error)}") from None
        return Reply(response.status_code, response.headers, body, url)

    async def _open(
        self, request: httpx.Request, addresses: Sequence[str] | None
    ) -> httpx.Response:
        # httpx's client logs every URL, and some are secrets, so this uses its transport.
        url = request.url
        if addresses is None:
            transport = await self._transport(_proxy_for(url), self._keep_alive)
            return await transport.handle_async_request(request)
        # A kept connection would serve another name at its address, with no certificate check.
        transport = await self._transport(None, keep_alive=False)
        # An address that drops packets must leave time for the next.
        patience = {"connect": self._seconds / len(addresses)} if len(addresses) > 1 else {}
        request.extensions |= {"sni_hostname": url.raw_host.decode(), "timeout": patience}
        for address in addresses[:-1]:
            request.url = url.copy_with(host=address)
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await transport.handle_async_request(request)
        request.url = url.copy_with(host=addresses[-1])
        return await transport.handle_async_request(request)

    async def _transport(self, proxy: str | None, keep_alive: bool) -> httpx.AsyncHTTPTransport:
        if self._tls is None:
            self._tls = await asyncio.to_thread(_default_tls)
        if (proxy, keep_alive) not in self._transports:
            limits = httpx.Limits(max_keepalive_connections=8 if keep_alive else 0)
            try:
                transport = httpx.AsyncHTTPTransport(verify=self._tls, limits=limits, proxy=proxy)
            except (httpx.InvalidURL, ValueError, ImportError):
                raise CouldNotLook("the proxy in the environment is not an HTTP proxy") from None
            self._transports[proxy, keep_alive] = transport
        return self._transports[proxy, keep_alive]

    def _remember(self, identity: bytes, reply: Reply, cached: Reply | None) -> Reply:
        unchanged = reply.status == 304 and cached is not None
        if earlier := self._cache.pop(identity, None):
            self._cached_bytes -= _weight(earlier)
        if unchanged and cached is not None:
            reply = replace(cached, unchanged=True)
        if reply.status == 200 and "etag" in reply.headers:
            self._cache[identity] = reply
            self._cached_bytes += _weight(reply)
        while self._cached_bytes > MAX_CACHE_BYTES:
            self._cached_bytes -= _weight(self._cache.popitem(last=False)[1])
        return reply


def is_web_url(url: httpx.URL) -> bool:
    """httpx also accepts other schemes, any text as a host and any number as a port."""
    try:
        host_name(url.host)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and (url.port is None or 0 < url.port < 65_536)


def _is_header_value(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip()


async def _redact(event: str, details: dict[str, Any]) -> None:
    """httpcore's debug log would quote each reply's headers, where a Location may be a secret."""
    if event.endswith((".complete", ".failed")):
        details.clear()


async def _read(response: httpx.Response, host: str, limit: int, keep_tail: int | None) -> bytes:
    if keep_tail == 0:
        return b""
    encoding = response.headers.get("content-encoding", "").strip().lower()
    inflater = zlib.decompressobj(wbits=31) if encoding in ("gzip", "x-gzip") else None
    body, received, size = bytearray(), 0, 0
    async for raw in response.aiter_raw():
        received += len(raw)
        while raw:
            chunk, raw = raw, b""
            if inflater:
                # A gzip stream may have several members, one after the other.
                inflater = zlib.decompressobj(wbits=31) if inflater.eof else inflater
                # httpx decompresses without bound: ten kilobytes can become ten megabytes at once.
                chunk, raw = inflater.decompress(chunk, limit - size + 1), inflater.unused_data
            size += len(chunk)
            if max(received, size) > limit:
                raise CouldNotLook(f"{host} sent more than the limit of {limit:,} bytes")
            body += chunk
        if keep_tail is not None:
            del body[:-keep_tail]
    if inflater and received and not inflater.eof:
        raise CouldNotLook(f"{host} sent a truncated answer")
    return bytes(body)


def _cause(error: BaseException) -> str:
    """Name a failure by its kind, since a library's message can quote a header or a URL."""
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, ssl.SSLCertVerificationError):
            return f"its certificate is not valid ({link.verify_message})"
        if isinstance(link, socket.gaierror):
            return "its name does not resolve"
        if type(link) is ssl.SSLError:
            return "TLS failed"
        link = link.__cause__ or link.__context__
    return next((text for kind, text in _CAUSES if isinstance(error, kind)), type(error).__name__)


def _identity(request: httpx.Request, keep_tail: int | None) -> bytes:
    """An ETag holds for one request, with its media type and its credential."""
    parts = (request.method, str(request.url), request.headers.raw, request.content, keep_tail)
    return hashlib.sha256(repr(parts).encode()).digest()


def _weight(reply: Reply) -> int:
    return len(reply.body) + 4_000  # with its headers


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _proxy_for(url: httpx.URL) -> str | None:
    if is_loopback(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


_default_tls = cache(httpx.create_ssl_context)


@cache
def _validator(shape: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
