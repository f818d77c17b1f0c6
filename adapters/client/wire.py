"""One exchange, bounded in time and in decompressed size. Its errors and logs hold no secret."""

import asyncio
import socket
import ssl
import urllib.request
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import httpx

from wakeon.adapters.allowlist import is_loopback
from wakeon.adapters.client.reply import Reply
from wakeon.adapters.contract import CouldNotLook

_CAUSES = (
    (httpx.ConnectError | httpx.ConnectTimeout, "no connection"),
    (httpx.ProxyError, "the proxy refused"),
    (httpx.NetworkError | httpx.RemoteProtocolError, "the answer broke off or is not HTTP"),
    (zlib.error, "the answer is not valid gzip"),
)


class Wire:
    def __init__(self, tls: ssl.SSLContext, seconds: float, keep_alive: bool) -> None:
        self._tls = tls
        self._seconds = seconds
        self._keep_alive = keep_alive
        self._transports: dict[tuple[str | None, bool], httpx.AsyncHTTPTransport] = {}

    async def send(
        self,
        request: httpx.Request,
        seconds: float,
        max_bytes: int,
        keep_tail: int | None,
        addresses: Sequence[str] | None,
    ) -> Reply:
        url = request.url
        request.extensions = {"trace": _redact}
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

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].aclose()

    async def _open(
        self, request: httpx.Request, addresses: Sequence[str] | None
    ) -> httpx.Response:
        # httpx's client logs every URL, and some are secrets, so this uses its transport.
        url = request.url
        if addresses is None:
            transport = self._transport(_proxy_for(url), self._keep_alive)
            return await transport.handle_async_request(request)
        # A kept connection would serve another name at its address, with no certificate check.
        transport = self._transport(None, keep_alive=False)
        # An address that drops packets must leave time for the next.
        patience = {"connect": self._seconds / len(addresses)} if len(addresses) > 1 else {}
        request.extensions |= {"sni_hostname": url.raw_host.decode(), "timeout": patience}
        for address in addresses[:-1]:
            request.url = url.copy_with(host=address)
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await transport.handle_async_request(request)
        request.url = url.copy_with(host=addresses[-1])
        return await transport.handle_async_request(request)

    def _transport(self, proxy: str | None, keep_alive: bool) -> httpx.AsyncHTTPTransport:
        if (proxy, keep_alive) not in self._transports:
            limits = httpx.Limits(max_keepalive_connections=8 if keep_alive else 0)
            try:
                transport = httpx.AsyncHTTPTransport(verify=self._tls, limits=limits, proxy=proxy)
            except (httpx.InvalidURL, ValueError, ImportError):
                raise CouldNotLook("the proxy in the environment is not an HTTP proxy") from None
            self._transports[proxy, keep_alive] = transport
        return self._transports[proxy, keep_alive]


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


def _proxy_for(url: httpx.URL) -> str | None:
    if is_loopback(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
