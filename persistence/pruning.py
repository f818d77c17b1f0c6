"""Remove what is finished and old. An undelivered wake is never either."""

from sqlite3 import Connection

# Rows per table and operation, so that pruning never holds up a commit for long.
_STEP = 1_000


def horizon(db: Connection, now: float, retention: float) -> float:
    """The time before which no open wait can still need an event or a command's record."""
    (oldest,) = db.execute(
        "SELECT min(created_at) FROM subscriptions WHERE ended_at IS NULL"
    ).fetchone()
    return float(min(now, oldest or now)) - retention


def prune(db: Connection, finished_before: float, events_before: float) -> bool:
    """Take one step. True if there may be more to remove."""
    removed = [
        db.execute(
            """DELETE FROM subscriptions WHERE id IN (
                SELECT id FROM subscriptions LEFT JOIN wakes ON subscription_id = id
                WHERE ended_at < ?1 AND (delivery IS NULL OR settled_at < ?1) LIMIT ?2)""",
            (finished_before, _STEP),
        ).rowcount,
        db.execute(
            """DELETE FROM receipts WHERE seen_at < ? AND position IN (
                SELECT position FROM receipts ORDER BY position LIMIT ?)""",
            (events_before, _STEP),
        ).rowcount,
        db.execute(
            """DELETE FROM sessions WHERE id IN (
                SELECT id FROM sessions WHERE woken_at < ? AND NOT EXISTS (
                    SELECT 1 FROM subscriptions WHERE session_id = sessions.id) LIMIT ?)""",
            (finished_before, _STEP),
        ).rowcount,
        db.execute(
            "DELETE FROM quotas WHERE max(resets_at, paused_until) < ?", (finished_before,)
        ).rowcount,
    ]
    return max(removed) >= _STEP
