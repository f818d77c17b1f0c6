"""A hook that runs for as long as an open Session waits, and ends with `RING` when a wake is due.

It also restarts a daemon that has died. In Codex, which the daemon rings itself, it does only that.
"""

import os
import time

from wakeon.hosts.agents.clients import CODEX
from wakeon.hosts.agents.gate import Gate
from wakeon.hosts.agents.ledger import Record, seconds_until_ring
from wakeon.hosts.agents.link import await_due
from wakeon.hosts.agents.setup.probe import gate_problem
from wakeon.messages.errors import WakeonError

RING = 75
_RETRY_SECONDS = 30
_BUSY_POLL_SECONDS = 0.25


def listen(gate: Gate, seconds: float) -> int:
    ledger, client, pid = gate.ledger, gate.client, os.getpid()
    record = ledger.read(gate.name)
    if record is None or not record["waiting"] or not client.is_attended(gate.event):
        return 0
    with ledger.edit(gate.name) as record:
        gate.refresh(record)
        record["listener"] = pid
        if gate.event.get("hook_event_name") == "SessionStart":
            record.update({"busy": gate.event.get("source") == "compact", "misses": 0})

    # A client kills a hook at its time-out and tells no one. A doorbell before then, which the
    # gate turns away with no model request, starts a new listener.
    renew_at = time.time() + seconds * 0.8
    is_due = False
    while (record := ledger.read(gate.name)) and record["listener"] == pid and record["waiting"]:
        is_ready = _is_ready(gate, record)
        is_old = time.time() >= renew_at
        if (is_due or is_old) and is_ready:
            if client is CODEX or not (is_due or _gate_holds(gate, record)):
                return 0
            ledger.update(gate.name, doorbell="sending", rung_at=time.time())
            return RING
        if is_due or is_old:
            is_due = False
            _sleep_until_ready(gate)
        else:
            try:
                is_due = await_due(gate.name, pid, renew_at - time.time())
            except WakeonError:
                time.sleep(_RETRY_SECONDS)
                # Silence is worse than a doorbell, which the gate answers with what is wrong.
                is_due = client is not CODEX and _gate_holds(gate, record)
    return 0


def _is_ready(gate: Gate, record: Record) -> bool:
    return gate.client.is_idle(record) and not seconds_until_ring(record)


def _gate_holds(gate: Gate, record: Record) -> bool:
    """The daemon checks this for its own doorbells. Without a gate, one would start a Turn."""
    return not gate_problem(gate.client, gate.ledger, os.environ, record["workspace"])


def _sleep_until_ready(gate: Gate) -> None:
    while (record := gate.ledger.read(gate.name)) and record["listener"] == os.getpid():
        if _is_ready(gate, record):
            return
        if not gate.client.is_open(record):
            raise SystemExit(0)
        time.sleep(_BUSY_POLL_SECONDS)
