import sqlite3
from contextlib import closing

from wakeon import Caller

S1, S2 = Caller(session_id="s1"), Caller(session_id="s2")


def on(name="go", **fields):
    condition = {"type": "received"}
    return {"source": "signal", "resource": {"name": name}, "condition": condition, **fields}


async def start(waits, request, caller=S1, **options):
    return (await waits.register(request, caller, **options)).subscription_id


def outcomes(host):
    return [wake.outcome for wake in host.turns]


def sql(path, statement, *values):
    """Run a statement on a store that no system has open."""
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()
