"""Write the store of a new schema, once: `python -m tests.stores.write`.

Each wait has a Session of its own, named after the state in which it is left.
"""

import asyncio
import shutil
import tempfile
from pathlib import Path

from tests.core.common import on
from wakeon import Allow, Ask, Caller, Policy, WaitSystem
from wakeon.adapters.contract import AccessDenied, Allowance, Pending
from wakeon.persistence.schema import MIGRATIONS
from wakeon.testing import FakeClock, FakeProvider, RecordingHost, advance

ALLOWANCE = Allowance(1_000, 86_400)


class AskingPolicy(Policy):
    def may_register(self, request, caller):
        return Ask("May I?") if caller.session_id == "unconfirmed" else Allow()


def caller(name):
    return Caller(session_id=name, turn_id="t1", goal_id="g1", labels={"note": "naïve 発表"})


def requests(provider):
    members = {"of": [on("first half"), on("second half")]}
    marker = {"resource": {"path": "/no/such/folder/_SUCCESS"}, "condition": {"type": "exists"}}
    signalled = "active paused unconfirmed cancelled admitted refused pending claimed uncertain"
    return {
        **{name: on(name) for name in (*signalled.split(), "withdrawn", "read")},
        **{name: provider.request(name) for name in ("polling", "invalidated", "failed")},
        "expired": on("never", timeoutSeconds=60),
        "group": {"source": "group", "resource": members, "condition": {"type": "all_satisfied"}},
        "file": {"source": "file", **marker},
    }


async def write(path):
    host, provider = RecordingHost(), FakeProvider(allowance=ALLOWANCE)
    host.deduplicates = lambda wake: wake.session_id != "uncertain"
    host.busy, host.gone = {"pending", "withdrawn", "read"}, {"refused"}
    host.hanging = {"claimed", "uncertain"}
    provider.set("polling", Pending("3 of 5", cursor={"page": 2}))
    provider.invalidate("invalidated")
    provider.errors["failed"] = AccessDenied("the token was revoked")
    options = {"clock": FakeClock(), "adapters": [provider.adapter], "policy": AskingPolicy()}
    waits, ids = WaitSystem(path, host=host, **options), {}
    await waits.open()
    for name, request in requests(provider).items():
        who = caller(name).model_copy(update={"role": "person"} if name == "file" else {})
        ids[name] = (await waits.register(request, who, key="call-1")).subscription_id
    await waits.pause(ids["paused"])
    await waits.cancel(ids["cancelled"])
    for name in ("paused", "first half", "admitted", "refused", *host.busy, *host.hanging):
        await waits.signal(name, {"to": name}, key="once")
    await advance(waits, 1_000)
    await waits.cancel(ids["withdrawn"])
    await waits.collect(ids["read"])
    await waits.close(drain_seconds=0)


if __name__ == "__main__":
    kept = Path(__file__).with_name(f"schema-{len(MIGRATIONS)}.db")
    assert not kept.exists(), "a released store is never written again"
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(write(Path(folder, "waits.db")))
        shutil.copy(Path(folder, "waits.db"), kept)
