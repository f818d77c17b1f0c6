"""The durable record of provider events, in the order in which they were seen."""

from collections.abc import Sequence
from sqlite3 import Connection


def add(
    db: Connection,
    connection: str,
    event_id: str,
    resource_id: str,
    payload: str | None,
    now: float,
) -> bool:
    """False if the event was seen before."""
    added = db.execute(
        "INSERT OR IGNORE INTO receipts VALUES (NULL, ?, ?, ?, ?, ?)",
        (connection, event_id, resource_id, payload, now),
    )
    return added.rowcount > 0


def last_position(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(position), 0) FROM receipts").fetchone()[0])


def first_after(
    db: Connection, connection: str, marks: Sequence[tuple[str, int]]
) -> list[tuple[int, str, float] | None]:
    """For each resource and position, the next pushed event's position, payload and time."""
    return [
        db.execute(
            """SELECT position, payload, seen_at FROM receipts
            WHERE connection_id = ? AND resource_id = ? AND position > ? AND payload IS NOT NULL
            ORDER BY position LIMIT 1""",
            (connection, *mark),
        ).fetchone()
        for mark in marks
    ]
