"""The latest replies that came with an ETag, up to a total size."""

import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import replace

import httpx

from wakeon.adapters.client.reply import Reply

MAX_CACHE_BYTES = 64_000_000


class ETags:
    def __init__(self) -> None:
        self._replies: OrderedDict[bytes, Reply] = OrderedDict()
        self._bytes = 0

    async def ask(
        self, request: httpx.Request, keep_tail: int | None, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Make the request conditional, send it, and turn a 304 into the reply it stands for."""
        # An ETag holds for one request, with its media type and its credential.
        parts = (request.method, str(request.url), request.headers.raw, request.content, keep_tail)
        identity = hashlib.sha256(repr(parts).encode()).digest()
        if cached := self._replies.get(identity):
            request.headers["if-none-match"] = cached.headers["etag"]
        reply = await send()
        if cached and reply.status == 304:
            reply = replace(cached, unchanged=True)
        self._keep(identity, reply)
        return reply

    def _keep(self, identity: bytes, reply: Reply) -> None:
        if earlier := self._replies.pop(identity, None):
            self._bytes -= _weight(earlier)
        if reply.status == 200 and "etag" in reply.headers:
            self._replies[identity] = reply
            self._bytes += _weight(reply)
        while self._bytes > MAX_CACHE_BYTES:
            self._bytes -= _weight(self._replies.popitem(last=False)[1])


def _weight(reply: Reply) -> int:
    return len(reply.body) + 4_000  # with its headers
