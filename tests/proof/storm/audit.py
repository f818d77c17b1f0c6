"""Holds the Turns that the Host recorded against the plan."""

import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing


def audit(plan, journal):
    """What happened, as counts, and each broken promise as a line."""
    counts, faults = Counter(), []
    turns, remarks = defaultdict(list), defaultdict(set)
    for number, was_caused, wake in journal.db.execute(
        "SELECT number, was_caused, wake FROM turns"
    ):
        turns[number].append((was_caused, json.loads(wake)))
    for kind, number in journal.db.execute("SELECT kind, number FROM remarks"):
        remarks[number].add(kind)
        counts[kind] += 1
    ran = plan.workspace / "ran"
    runs = Counter(ran.read_text().split() if ran.exists() else ())

    rows = journal.db.execute("SELECT subscription_id, cancelled FROM waits ORDER BY number")
    for wait, (subscription_id, cancelled) in zip(plan, rows, strict=True):
        own, times_run = turns[wait.number], runs[str(wait.number)]
        counts.update({"waits": 1, f"waits on {wait.source}": 1, "Turns": len(own)})
        counts["cancelled in time"] += bool(cancelled)
        counts["commands that a kill kept from starting"] += (
            wait.source == "shell_run" and not times_run
        )
        doubted = any(kind.startswith("uncertain") for kind in remarks[wait.number])
        broken = {
            "lost": not own and not cancelled,
            "doubled": len(own) > 1,
            "woken after a cancel": own and cancelled,
            "offered again with other bytes": "altered" in remarks[wait.number],
            "left to a person needlessly": doubted and wait.deduplicates,
            "run twice": times_run > 1,
            "misdirected": any(
                (wake["sessionId"], wake["subscriptionId"]) != (wait.session_id, subscription_id)
                for _, wake in own
            ),
            "wrong result": not all(_is_right(wait, *turn, times_run) for turn in own),
        }
        faults += [f"{kind}: {wait}, {subscription_id}" for kind, found in broken.items() if found]
    return counts, faults


def _is_right(wait, was_caused, wake, times_run):
    if wait.fate == "expires":
        return wake["outcome"] == "expired"
    if wake["outcome"] != "satisfied" or not was_caused:
        return False
    evidence = wake["evidence"]
    if wait.source == "shell_run":
        code = wait.exit_code if times_run else None
        verdict = "success" if code == 0 else "failure"
        return (evidence["exitCode"], wake["verdict"]) == (code, verdict)
    return wait.source != "signal" or evidence["payload"] == wait.number


def inspect_store(path, expected_waits):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        findings = db.execute("PRAGMA integrity_check").fetchall()
        findings += db.execute("PRAGMA foreign_key_check").fetchall()
        [(stored,)] = db.execute("SELECT count(*) FROM subscriptions")
    faults = [f"integrity: {finding}" for finding in findings if finding != ("ok",)]
    if stored != expected_waits:
        faults.append(f"miscounted: the store has {stored} waits for {expected_waits} registered")
    return faults
