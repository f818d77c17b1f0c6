"""Rows of wakes, and the steps of their delivery.

pending -> claimed -> admitted, refused, uncertain, or back to pending when the Host is busy
pending -> withdrawn (cancelled), read (the Session has seen the result) or refused (by policy)
uncertain -> pending (a person redelivers it) or read
"""

from collections.abc import Sequence
from sqlite3 import Connection

from wakeon.messages.base import freeze
from wakeon.messages.wake import Delivery, StoredWake, Wake

_SETTLED = ("admitted", "refused", "withdrawn", "read")


def insert(db: Connection, wake: Wake) -> None:
    db.execute(
        "INSERT INTO wakes VALUES (?, ?, ?, 'pending', 0, NULL, NULL)",
        (wake.subscription_id, wake.session_id, wake.model_dump_json()),
    )


def load(db: Connection, subscription_id: str) -> StoredWake | None:
    row = db.execute(
        "SELECT payload, delivery, attempts, held FROM wakes WHERE subscription_id = ?",
        (subscription_id,),
    ).fetchone()
    return StoredWake(Wake.model_validate_json(row[0]), *row[1:]) if row else None


def undelivered(db: Connection) -> list[tuple[str, str]]:
    """The subscription and Session of each, oldest first."""
    return db.execute(
        """SELECT subscription_id, session_id
        FROM wakes INDEXED BY wakes_undelivered WHERE settled_at IS NULL ORDER BY rowid"""
    ).fetchall()


def claimed_for_turn(db: Connection, session_id: str, turn_id: str) -> list[Wake]:
    """The wakes of one offer whose fate is unknown, oldest first."""
    rows = db.execute(
        """SELECT payload FROM wakes WHERE session_id = ? AND settled_at IS NULL
        AND delivery = 'claimed' AND instr(payload, ?) ORDER BY rowid""",
        (session_id, turn_id),
    )
    found = [Wake.model_validate_json(payload) for (payload,) in rows]
    return [wake for wake in found if wake.turn_id == turn_id]


def claim(db: Connection, wakes: Sequence[Wake], origin: Delivery = "pending") -> list[Wake]:
    """Fix the bytes to offer. Returns the wakes that no cancel or reader has taken first."""
    return [
        wake
        for wake in wakes
        if db.execute(
            """UPDATE wakes SET delivery = 'claimed', payload = ?
            WHERE subscription_id = ? AND delivery = ?""",
            (wake.model_dump_json(), wake.subscription_id, origin),
        ).rowcount
    ]


def settle(
    db: Connection, wakes: Sequence[Wake], delivery: Delivery, held: str | None, now: float
) -> None:
    """Record how an offer ended, and count the Turn that it started."""
    settled = db.execute(
        """UPDATE wakes SET delivery = ?, held = ?, settled_at = ?, attempts = attempts + 1
        WHERE subscription_id IN (SELECT value FROM json_each(?))
            AND delivery IN ('pending', 'claimed')""",
        (
            *(delivery, held, now if delivery in _SETTLED else None),
            freeze([wake.subscription_id for wake in wakes]),
        ),
    )
    if settled.rowcount and delivery == "admitted" and any(w.mode != "notify" for w in wakes):
        db.execute(
            """INSERT INTO sessions VALUES (?1, 1, ?2) ON CONFLICT
            DO UPDATE SET consecutive_wakes = consecutive_wakes + 1, woken_at = ?2""",
            (wakes[0].session_id, now),
        )


def withdraw(db: Connection, subscription_id: str, now: float | None) -> bool:
    return _move(db, subscription_id, ("pending",), "withdrawn", now)


def mark_read(db: Connection, subscription_id: str, now: float) -> bool:
    return _move(db, subscription_id, ("pending", "uncertain"), "read", now)


def reopen(db: Connection, subscription_id: str) -> bool:
    return _move(db, subscription_id, ("uncertain",), "pending", None)


def _move(
    db: Connection,
    subscription_id: str,
    origins: tuple[Delivery, ...],
    delivery: Delivery,
    settled_at: float | None,
) -> bool:
    moved = db.execute(
        """UPDATE wakes SET delivery = ?, held = NULL, settled_at = ?
        WHERE subscription_id = ? AND delivery IN (SELECT value FROM json_each(?))""",
        (delivery, settled_at, subscription_id, freeze(origins)),
    )
    return moved.rowcount > 0
