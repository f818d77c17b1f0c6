"""One wait at a time, followed on a fake clock."""

from wakeon import Caller
from wakeon.testing import advance

AGENT = Caller(session_id="s1")
PERSON = Caller(session_id="s1", role="person")


class Wait:
    def __init__(self, waits, registered):
        self._waits, self.registered = waits, registered

    @classmethod
    async def start(cls, waits, request, caller=AGENT):
        wait = cls(waits, await waits.register(request, caller))
        await advance(waits, 0)
        return wait

    async def after(self, seconds):
        await advance(self._waits, seconds)
        return await self._waits.show(self.registered.subscription_id)

    async def pending(self, seconds=20):
        """What it last saw, after it has stayed open for this long."""
        view = await self.after(seconds)
        assert (view.status, view.error) == ("active", None), view
        return view.last_seen

    async def error(self, seconds=20):
        view = await self.after(seconds)
        assert view.status == "active", view
        return view.error

    async def wake(self, seconds=60, outcome="satisfied"):
        view = await self.after(seconds)
        assert view.status == outcome, view
        return view.wake
