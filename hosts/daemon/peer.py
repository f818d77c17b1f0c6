"""One client's connection: JSON-RPC 2.0 in both directions, one message a line."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from wakeon.actors.log import warn
from wakeon.hosts.daemon.client import MAX_MESSAGE_BYTES
from wakeon.messages.errors import RequestRefused, Unavailable, WakeonError

MAX_CALLS_AT_ONCE = 1_024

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
        self._calls: set[asyncio.Task[None]] = set()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._ids = itertools.count(1)
        # The name under which it receives wakes, once it has attached as a Host.
        self.host_name: str | None = None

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
                if len(self._calls) >= MAX_CALLS_AT_ONCE:
                    problem = f"A connection has at most {MAX_CALLS_AT_ONCE} calls under way."
                    return await self._fail(call_id, Unavailable(problem))
                params = message.get("params") or {}
                call = asyncio.create_task(self._answer(call_id, dispatch, method, params))
                self._calls.add(call)
                call.add_done_callback(self._calls.discard)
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
                await self._send(id=call_id, result=await dispatch(self, method, params))
            except ConnectionError:
                raise
            except WakeonError as error:
                await self._fail(call_id, error)
            except Exception as error:
                warn("call_failed", error, method=method)
                await self._fail(call_id, WakeonError(f"The daemon hit a {type(error).__name__}."))

    async def _fail(self, call_id: int | str | None, error: WakeonError) -> None:
        number = _STANDARD_CODES.get(error.code, -32000)
        await self._send(
            id=call_id, error={"code": number, "message": str(error), "data": error.code}
        )

    async def _send(self, **message: Any) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(to_json({"jsonrpc": "2.0", **message}) + b"\n")
        await self._writer.drain()
