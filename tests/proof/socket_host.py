"""A Host behind the daemon's socket, written from docs/protocol.md, with a `WaitSystem`'s calls."""

import asyncio
import itertools
import json
from contextlib import suppress

from wakeon import Wake
from wakeon.adapters.shell_run.runner import Runner
from wakeon.hosts.daemon.client import DaemonError
from wakeon.messages.views import Cancellation, Registered, WaitView


class SocketHost:
    """It connects and attaches again whenever the daemon dies, and repeats unanswered calls."""

    def __init__(self, home, name, host):
        self._home, self._name, self._host = home, name, host
        self._ids = itertools.count(1)
        self._unanswered = {}
        self._writer = None

    async def __aenter__(self):
        self._serving = asyncio.create_task(self._serve_forever())
        return self

    async def __aexit__(self, *_):
        self._serving.cancel()
        with suppress(asyncio.CancelledError):
            await self._serving

    async def call(self, method, **params):
        call = {"id": next(self._ids), "method": method, "params": params}
        answer = asyncio.get_running_loop().create_future()
        self._unanswered[call["id"]] = call, answer
        self._send(call)
        reply = await answer
        if "error" in reply:
            raise DaemonError(reply["error"]["data"], reply["error"]["message"])
        return reply["result"]

    async def register(self, request, caller, *, key=None):
        reply = await self.call("register", request=request, caller=caller.model_dump(), key=key)
        return Registered.model_validate(reply)

    async def run(self, command, caller, *, key=None):
        with Runner(self._home.store).launch(command, caller.session_id) as task:
            resource, condition = {"taskRef": task.ref}, {"type": "terminal"}
            request = {"source": "shell_run", "resource": resource, "condition": condition}
            return await self.register(request, caller, key=key)

    async def signal(self, name, payload=None, *, key=None):
        return await self.call("signal", name=name, payload=payload, key=key)

    async def cancel(self, subscription_id):
        reply = await self.call("cancel", subscriptionId=subscription_id)
        return Cancellation.model_validate(reply)

    async def list_waits(self, *, limit=100):
        return [WaitView.model_validate(each) for each in await self.call("list", limit=limit)]

    async def redeliver(self, subscription_id):
        await self.call("redeliver", subscriptionId=subscription_id)

    async def collect(self, subscription_id):
        await self.call("collect", subscriptionId=subscription_id)

    def _send(self, message):
        if self._writer is not None and not self._writer.is_closing():
            self._writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _serve_forever(self):
        while True:
            with suppress(ConnectionError, FileNotFoundError):
                await self._serve()
            await asyncio.sleep(0.03)

    async def _serve(self):
        reader, self._writer = await asyncio.open_unix_connection(self._home.socket, limit=2**26)
        try:
            self._send({"id": 0, "method": "attach", "params": {"name": self._name}})
            for call, _ in self._unanswered.values():
                self._send(call)
            while (line := await reader.readline()).endswith(b"\n"):
                message = json.loads(line)
                if message.get("method") == "admit":
                    answer = await self._host.admit(Wake.model_validate(message["params"]["wake"]))
                    result = {"answer": type(answer).__name__.lower()}
                    self._send({"id": message["id"], "result": result})
                elif waiting := self._unanswered.pop(message.get("id"), None):
                    waiting[1].set_result(message)
        finally:
            self._writer.close()
