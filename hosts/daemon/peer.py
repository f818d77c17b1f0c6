"""One client's connection: JSON-RPC 2.0 in both directions, one message a line."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import Any

from pydantic_core import from_json, to_json

from wakeon.actors.log import warn
from wakeon.hosts.daemon.client import MAX_MESSAGE_BYTES
from wakeon.messages.errors import RequestRefused, Unavailable, WakeonError
from wakeon.messages.text import inert

MAX_CALLS_AT_ONCE = 1_024
MAX_BYTES_AT_ONCE = 10_000_000
# These can take long or have large answers, so a connection gets one at a time. A flood of them
# then neither fills the store's queue nor piles up answers that no one reads.
_SURVEYS = frozenset({"list", "waiting", "status", "sources", "tools"})

Dispatch = Callable[["Peer", str, Any], Awaitable[Any]]


class BadMessage(WakeonError):
    code = "bad_message"


class UnknownMethod(RequestRefused):
    code = "unknown_method"


_STANDARD_CODES = {BadMessage.code: -32600, UnknownMethod.code: -32601}


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        # Each call under way, with the length of its line.
        self._calls: dict[asyncio.Task[None], int] = {}
        self._bytes_held = 0
        self._surveying = asyncio.Lock()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._ids = itertools.count(1)
        # The name under which it receives wakes, once it has attached as a Host.
        self.host_name: str | None = None
        self.environ: dict[str, str] = {}

    async def serve(self, dispatch: Dispatch) -> None:
        try:
            with suppress(ConnectionError):
                while line := await self._read_line():
                    await self._receive(line, dispatch)
                    # A buffered flood must not keep the loop from other clients.
                    await asyncio.sleep(0)
                # A script that has sent its calls and shut its side still wants the answers.
                if self._calls:
                    await asyncio.wait(self._calls, timeout=1)
        finally:
            self.close()

    async def notify(self, method: str, params: Any) -> None:
        await self._send(method=method, params=params)

    async def ask(self, method: str, params: Any) -> Any:
        call_id = next(self._ids)
        answer = self._asked[call_id] = asyncio.get_running_loop().create_future()
        try:
            await self._send(id=call_id, method=method, params=params)
            return await answer
        finally:
            del self._asked[call_id]

    def close(self) -> None:
        self._writer.close()
        for call in self._calls:
            call.cancel()
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(ConnectionResetError())

    async def _read_line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            await self._fail(None, BadMessage(f"A line has at most {MAX_MESSAGE_BYTES:,} bytes."))
            return b""

    async def _receive(self, line: bytes, dispatch: Dispatch) -> None:
        if line.isspace():
            return None
        try:
            message = from_json(line, allow_inf_nan=False)
        except ValueError as error:
            return await self._fail(None, BadMessage(f"This is not valid JSON: {error}."))
        match message:
            case {"id": int() | str() as call_id, "method": str(method)}:
                if (
                    len(self._calls) >= MAX_CALLS_AT_ONCE
                    or self._bytes_held + len(line) > MAX_BYTES_AT_ONCE
                ):
                    problem = (
                        f"A connection has at most {MAX_CALLS_AT_ONCE:,} calls and "
                        f"{MAX_BYTES_AT_ONCE:,} bytes under way. Wait for some answers."
                    )
                    return await self._fail(call_id, Unavailable(problem))
                params = message.get("params") or {}
                call = asyncio.create_task(self._answer(call_id, dispatch, method, params))
                self._calls[call] = len(line)
                self._bytes_held += len(line)
                call.add_done_callback(self._forget)
            case {"id": int(call_id)} if "result" in message or "error" in message:
                if (answer := self._asked.get(call_id)) and not answer.done():
                    answer.set_result(message.get("result"))
            case _:
                await self._fail(None, BadMessage("Send an object with `id` and `method`."))

    async def _answer(
        self, call_id: int | str, dispatch: Dispatch, method: str, params: Any
    ) -> None:
        with suppress(ConnectionError):
            try:
                async with self._surveying if method in _SURVEYS else nullcontext():
                    await self._send(id=call_id, result=await dispatch(self, method, params))
            except WakeonError as error:
                await self._fail(call_id, error)
            except Exception as error:
                if not (isinstance(error, ConnectionError) and self._writer.is_closing()):
                    warn("call_failed", error, method=method)
                await self._fail(call_id, WakeonError(f"The daemon hit a {type(error).__name__}."))

    def _forget(self, call: asyncio.Task[None]) -> None:
        self._bytes_held -= self._calls.pop(call)

    async def _fail(self, call_id: int | str | None, error: WakeonError) -> None:
        number = _STANDARD_CODES.get(error.code, -32000)
        problem = {"code": number, "message": inert(str(error)), "data": error.code}
        await self._send(id=call_id, error=problem)

    async def _send(self, **message: Any) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(to_json({"jsonrpc": "2.0", **message}) + b"\n")
        await self._writer.drain()
