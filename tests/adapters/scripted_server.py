"""A loopback HTTP server with scripted answers, for what real servers cannot be made to do."""

from dataclasses import replace

from tests.adapters.loopback import Answer, Server
from wakeon import Caller
from wakeon.testing import advance, wait_until_idle

AGENT = Caller(session_id="agent")
PERSON = Caller(session_id="person", role="person")


class ScriptedServer(Server):
    def __init__(self, **options):
        super().__init__(self._answer, **options)
        # By path, as sent: an `Answer`, or a function from the request to one.
        self.routes = {}
        # While set, the answer to everything.
        self.fault = None

    @property
    def host(self):
        return f"{self.address}:{self.port}"

    def _answer(self, asked):
        path = asked.url.raw_path.decode().partition("?")[0]
        answer = self.fault or self.routes.get(path, Answer(status=404))
        answer = answer(asked) if callable(answer) else answer
        return replace(answer, body=b"") if asked.method == "HEAD" else answer

    def script(self, path, answer):
        self.routes[path] = answer

    def fail(self, answer=None):
        self.fault = answer or Answer(status=500)

    def repair(self):
        self.fault = None


# Answers that say nothing about any resource.
USELESS = {
    "throttled": Answer(status=429, headers={"retry-after": "7"}),
    "overloaded": Answer(status=503),
    "unauthorised": Answer(status=401),
    "forbidden": Answer(status=403),
    "cut short": Answer(b'{"items": [', headers={"content-type": "application/json"}),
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
        asked = len(server.requests)
        while len(server.requests) == asked:
            view = await look(waits, registered, 20)
            assert view.status == "active", answer
        assert view.error, answer


async def expect_lost_access(system, settings, request_, change, make_true, **options):
    """An agent's wait must fail once its connection has changed so, and a person's must not."""
    async with system(settings=settings, **options) as waits:
        agents, persons = [await waits.register(request_, each) for each in (AGENT, PERSON)]
        await wait_until_idle(waits)
    settings["connections"][request_["source"]] |= change
    make_true()
    async with system(settings=settings, **options) as waits:
        wake = (await look(waits, agents, 1_200)).wake
        assert wake.outcome == "failed" and f"`{next(iter(change))}`" in wake.summary
        assert (await look(waits, persons)).status == "satisfied"
