"""A real HTTP server on loopback, whose answers a test writes."""

import asyncio
import inspect
import json
import socket
from contextlib import suppress
from dataclasses import dataclass, field

import httpx


@dataclass
class Asked:
    method: str
    url: httpx.URL
    headers: httpx.Headers
    body: bytes
    writer: asyncio.StreamWriter


@dataclass
class Answer:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def encode(self):
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        kind = {} if isinstance(self.body, bytes) else {"content-type": "application/json"}
        headers = {"content-length": len(body)} | kind | self.headers
        lines = [f"HTTP/1.1 {self.status} X", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        return "\r\n".join(lines).encode() + body


class Server:
    """`answer` is an `Answer`, or a function of the request. None closes the connection."""

    def __init__(self, answer=None, *, address="127.0.0.1", port=0, tls=None):
        self.answer = answer or Answer()
        self.address, self.port, self._tls = address, port, tls
        self.requests = []
        self.connections = 0
        self._handlers = set()

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://{self.address}:{self.port}"

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._serve, self.address, self.port, ssl=self._tls, backlog=1024
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._handlers.add(task := asyncio.current_task())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).strip().split(b"\r\n")
                method, target, _ = first.decode().split(" ")
                headers = httpx.Headers([line.split(b": ", 1) for line in lines])
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                self.requests.append(
                    asked := Asked(method, httpx.URL(target), headers, body, writer)
                )
                answer = self.answer(asked) if callable(self.answer) else self.answer
                answer = await answer if inspect.isawaitable(answer) else answer
                if answer is None:
                    break
                writer.write(answer.encode())
                await writer.drain()
        writer.close()
        self._handlers.discard(task)


def closed_port(address="127.0.0.1", port=0):
    """A socket that holds a port and refuses connections, until `listen` is called on it."""
    held = socket.socket()
    held.bind((address, port))
    return held
