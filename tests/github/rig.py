"""A real system, on a fake clock, connected to the simulator."""

from wakeon import Caller
from wakeon.testing import advance

PULL_URL = "https://github.com/acme/widgets/pull/1"
# A slower base than the default lets a test cover minutes in a few reads.
BASE_SECONDS = 15


class Rig:
    def __init__(self, system, host, github, environ, **connection):
        self._system, self.host, self.environ = system, host, environ
        self.settings = {
            "polling": {"base_seconds": BASE_SECONDS},
            "connections": {"github": {"api_url": github.url, **connection}},
        }

    async def __aenter__(self):
        self.waits = self._system(settings=self.settings, environ=self.environ)
        await self.waits.open()
        return self

    async def __aexit__(self, *exception):
        await self.waits.close()

    async def restart(self):
        await self.waits.close()
        await self.__aenter__()

    async def register(self, type, resource=None, *, timeout=None, session="s1", **parameters):
        request = {
            "source": "github",
            "resource": resource or {"url": PULL_URL},
            "condition": {"type": type, **parameters},
            "timeoutSeconds": timeout,
        }
        self.registered = await self.waits.register(request, Caller(session_id=session))
        await advance(self.waits, 0)
        return self.registered

    async def view(self):
        return await self.waits.show(self.registered.subscription_id)

    async def silence(self, seconds=BASE_SECONDS):
        """Let time pass with no wake, and return what the latest wait last saw."""
        before = len(self.host.turns)
        await advance(self.waits, seconds)
        view = await self.view()
        assert self.host.turns[before:] == []
        assert view.status == "active", view
        return view.last_seen

    async def wake(self, within=BASE_SECONDS):
        """The latest wait's one wake, which must come in this many seconds."""
        wanted = self.registered.subscription_id
        for _ in range(0, within + 1, 5):
            if wakes := [wake for wake in self.host.turns if wake.subscription_id == wanted]:
                (wake,) = wakes
                return wake
            await advance(self.waits, 5)
        raise AssertionError(await self.view())
