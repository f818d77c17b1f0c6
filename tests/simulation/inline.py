"""Takes the two sources of chance out of a system: the store's thread and the random ids."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from wakeon import registration
from wakeon.persistence import database


@contextmanager
def deterministic(rng):
    """Run the real SQL on the loop, after and before a seeded number of its turns.

    Yields an object whose `db` is the open connection, for checks to read.
    """
    store = SimpleNamespace(db=None)

    class InlineConnection:
        def __init__(self, connect):
            self._db = store.db = connect()

        def __await__(self):
            return iter(())

        async def run(self, work):
            await turns(rng.choice((0, 1, 3)))
            result = work(self._db)
            # What is simulated is a crash of the process, which the kernel's cache survives.
            self._db.execute("PRAGMA synchronous = OFF")
            await turns(rng.choice((0, 1, 3)))
            return result

        async def close(self):
            self._db.close()

    with (
        mock.patch.object(database, "_Connection", InlineConnection),
        mock.patch.object(registration, "secrets", SimpleNamespace(randbits=rng.getrandbits)),
    ):
        yield store


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)
