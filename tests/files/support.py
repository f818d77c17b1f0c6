"""Waits on real files. The clock stands still, so no poll can hide a lost event."""

import asyncio
import hashlib
import time

from wakeon import Caller
from wakeon.testing import advance, wait_until_idle

POLLING_ONLY = {"connections": {"file": {"max_watches": 0}}}


def on(path, kind="exists", **parameters):
    condition = {"type": kind, **parameters}
    return {"source": "file", "resource": {"path": str(path)}, "condition": condition}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def sums(files):
    return "".join(f"{sha256(data)}  {name}\n" for name, data in files.items())


def append(path, text):
    with path.open("a") as file:
        file.write(text)


class Agent:
    """One Session, its workspace and its latest wait."""

    def __init__(self, folder, host):
        self.folder = folder
        self.host = host
        self.caller = Caller(session_id="s1", workspace=str(folder))
        self.waits = None
        self.latest = None

    def using(self, waits):
        self.waits = waits
        return self

    def write(self, name, data=b""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    async def wait(self, path, kind="exists", timeout=None, **parameters):
        request = on(path, kind, **parameters) | {"timeoutSeconds": timeout}
        self.latest = (await self.waits.register(request, self.caller)).subscription_id
        await wait_until_idle(self.waits)
        return self.latest

    async def view(self):
        return await self.waits.show(self.latest)

    async def sees(self, text):
        """Until an event has prompted a look that leaves the wait pending with these words."""
        view = await self._until(lambda view: text in f"{view.last_seen} {view.error}")
        assert view.status == "active", view
        return view

    async def woken(self, outcome="satisfied"):
        await self._until(lambda view: view.status != "active")
        await wait_until_idle(self.waits)
        (wake,) = (each for each in self.host.turns if each.subscription_id == self.latest)
        assert wake.outcome == outcome, wake
        return wake

    async def stays_pending(self, seconds=20):
        await advance(self.waits, seconds)
        view = await self.view()
        assert view.status == "active", view
        return view

    async def _until(self, is_reached):
        give_up = time.monotonic() + 20
        while not is_reached(view := await self.view()) and view.status == "active":
            assert time.monotonic() < give_up, view
            await asyncio.sleep(0.002)
        return view
