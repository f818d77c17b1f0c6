"""Listens for GitHub's webhooks. A delivery is never believed: it only says where to look."""

import asyncio
import hashlib
import hmac
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs

import h11

from wakeon.adapters.contract import Context
from wakeon.adapters.github.connection import GitHubConnection
from wakeon.messages.errors import WakeonError

MAX_BODY_BYTES = 2_000_000
_MAX_CONNECTIONS = 64
_REQUEST_SECONDS = 10
_SUBJECTS = (
    "sha",
    "check_run.head_sha",
    "check_suite.head_sha",
    "workflow_run.head_sha",
    "workflow_job.head_sha",
    "deployment.sha",
    "workflow_run.id",
    "pull_request.number",
    "issue.number",
)


def is_signed(body: bytes, signature: bytes, secret: str) -> bool:
    expected = hmac.new(os.fsencode(secret), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(f"sha256={expected}".encode(), signature)


def keys_concerned(payload: Any, keys: Iterable[str]) -> Iterator[str]:
    """Route by repository id with commit, number or run: forks' payloads name no pull request."""
    repository = f"{_field(payload, 'repository.id')}/"
    subjects = {_field(payload, path) for path in _SUBJECTS}
    for key in keys:
        if key.startswith(repository) and not subjects.isdisjoint(key.split("/")[2:]):
            yield key


def _field(payload: Any, path: str) -> str | None:
    for name in path.split("."):
        payload = payload.get(name) if isinstance(payload, dict) else None
    return None if payload is None else str(payload)


class Refused(Exception):
    def __init__(self, status: HTTPStatus) -> None:
        self.status = status


class Listener:
    def __init__(self, context: Context[GitHubConnection], keys: Callable[[], Iterable[str]]):
        self._context, self._keys = context, keys
        self._serving: asyncio.Task[None] | None = None
        self._connections: set[asyncio.Task[Any] | None] = set()
        self._problem: str | None = None

    def start(self) -> None:
        if self._context.settings.webhook_port and (not self._serving or self._serving.done()):
            self._serving = asyncio.create_task(self._serve())

    async def close(self) -> None:
        tasks = [task for task in (self._serving, *self._connections) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def notes(self) -> list[str]:
        settings = self._context.settings
        if not self._serving:
            return []
        problem = self._problem or (
            not self._secret and f"{settings.webhook_secret_env} is not set"
        )
        address = f"{settings.webhook_address}:{settings.webhook_port}"
        return [f"no webhooks, polling only: {problem}" if problem else f"webhooks on {address}"]

    @property
    def _secret(self) -> str:
        return self._context.environ.get(
            self._context.settings.webhook_secret_env or "", ""
        ).strip()

    async def _serve(self) -> None:
        settings = self._context.settings
        try:
            server = await asyncio.start_server(
                self._connected, settings.webhook_address, settings.webhook_port
            )
        except OSError as error:
            self._problem = f"cannot listen on port {settings.webhook_port} ({error.strerror})"
            return
        self._problem = None
        await server.serve_forever()

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(task := asyncio.current_task())
        try:
            with suppress(OSError, asyncio.CancelledError):
                async with asyncio.timeout(_REQUEST_SECONDS):
                    status = await self._answer(reader)
                    head = f"HTTP/1.1 {status.value} {status.phrase}\r\n"
                    writer.write(f"{head}content-length: 0\r\nconnection: close\r\n\r\n".encode())
                    await writer.drain()
        finally:
            self._connections.discard(task)
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader) -> HTTPStatus:
        if len(self._connections) > _MAX_CONNECTIONS or not self._secret:
            return HTTPStatus.SERVICE_UNAVAILABLE
        try:
            headers, body = await _receive(reader)
            if not is_signed(body, headers.get(b"x-hub-signature-256", b""), self._secret):
                return HTTPStatus.UNAUTHORIZED
            is_form = headers.get(b"content-type", b"").startswith(b"application/x-www-form")
            payload = json.loads(parse_qs(body.decode())["payload"][0] if is_form else body)
            await self._hint(payload, body)
        except Refused as refusal:
            return refusal.status
        except (h11.ProtocolError, ValueError, KeyError, RecursionError):
            return HTTPStatus.BAD_REQUEST
        except WakeonError:
            return HTTPStatus.SERVICE_UNAVAILABLE
        return HTTPStatus.ACCEPTED

    async def _hint(self, payload: Any, body: bytes) -> None:
        keys = list(keys_concerned(payload, self._keys()))
        # The signature does not cover the delivery's GUID, so a replay is known by its body.
        receipt = f"delivery:{hashlib.sha256(body).hexdigest()}"
        if keys and await self._context.events.append("webhook", receipt):
            for key in keys:
                self._context.hint(key)


async def _receive(reader: asyncio.StreamReader) -> tuple[dict[bytes, bytes], bytes]:
    connection = h11.Connection(h11.SERVER)
    headers, body = {}, bytearray()
    while True:
        event = connection.next_event()
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(65_536))
        elif isinstance(event, h11.Request):
            headers = dict(event.headers)
            if event.method != b"POST":
                raise Refused(HTTPStatus.METHOD_NOT_ALLOWED)
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            return headers, bytes(body)
        if max(len(body), int(headers.get(b"content-length", 0))) > MAX_BODY_BYTES:
            raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
