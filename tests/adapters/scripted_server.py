"""A loopback HTTP server with scripted answers, for what real servers cannot be made to do."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http.client import parse_headers
from io import BytesIO

import httpx

from wakeon import Caller
from wakeon.testing import advance, wait_until_idle

AGENT = Caller(session_id="agent")
PERSON = Caller(session_id="person", role="person")


@dataclass
class Answer:
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    method: str
    url: httpx.URL
    headers: object


class ScriptedServer:
    def __init__(self):
        # By path, as sent: an `Answer`, or a function from a `Seen` to one.
        self.routes = {}
        # While set, the answer to everything.
        self.fault = None
        self.seen = []
        self.host = self.url = None

    async def serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            line, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
            method, target, _ = line.decode().split()
            request = Seen(method, httpx.URL(target), parse_headers(BytesIO(rest)))
            self.seen.append(request)
            answer = self.fault or self.routes.get(target.partition("?")[0], Answer(404))
            answer = answer(request) if callable(answer) else answer
            is_json = not isinstance(answer.body, bytes)
            body = json.dumps(answer.body).encode() if is_json else answer.body
            headers = {"content-type": "application/json" if is_json else "text/html"}
            headers |= {"content-length": len(body), "connection": "close", **answer.headers}
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            writer.write(f"HTTP/1.1 {answer.status} -\r\n{head}\r\n".encode())
            writer.write(b"" if method == "HEAD" else body)
        writer.close()

    def script(self, path, answer):
        self.routes[path] = answer

    def fail(self, answer=None):
        self.fault = answer or Answer(500)

    def repair(self):
        self.fault = None


@asynccontextmanager
async def scripted_server():
    scripted = ScriptedServer()
    async with await asyncio.start_server(scripted.serve, "127.0.0.1", 0) as server:
        scripted.host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        scripted.url = f"http://{scripted.host}"
        yield scripted


# Answers that say nothing about any resource.
USELESS = {
    "throttled": Answer(429, headers={"retry-after": "7"}),
    "overloaded": Answer(503),
    "unauthorised": Answer(401),
    "forbidden": Answer(403),
    "cut short": Answer(200, b'{"items": [', {"content-type": "application/json"}),
}


async def look(waits, registered, seconds=0):
    """The wait as it stands after this much more time."""
    await (advance(waits, seconds) if seconds else wait_until_idle(waits))
    return await waits.show(registered.subscription_id)


async def first_look(waits, request, caller=AGENT):
    return await look(waits, await waits.register(request, caller))


def request(source, resource, condition="available", **parameters):
    return {"source": source, "resource": resource, "condition": {"type": condition, **parameters}}


async def expect_only_errors(waits, registered, server, answers):
    """Serve each answer in turn, until it has been asked for."""
    await wait_until_idle(waits)
    for answer in answers:
        server.fail(answer)
        asked = len(server.seen)
        while len(server.seen) == asked:
            view = await look(waits, registered, 20)
            assert view.status == "active", answer
        assert view.error, answer
