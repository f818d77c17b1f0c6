"""Operations on everything that belongs to one Session."""

from sqlite3 import Connection

from wakeon.messages.settings import Limits
from wakeon.messages.subscription import Subscription
from wakeon.persistence import subscriptions


def register(
    db: Connection, new: Subscription, key: str | None, fingerprint: str | None, limits: Limits
) -> tuple[Subscription, str | None] | str:
    """Insert a subscription, or return the one that holds its key, with the fingerprint.

    The key and the caps are checked in the inserting transaction, so that racing calls cannot
    both pass. A refusal is returned as text, because raising would roll back the whole group.
    """
    session_id = new.caller.session_id
    if key is not None and (earlier := subscriptions.by_key(db, session_id, key)):
        return earlier
    if new.caller.role == "agent":
        waits, wakes = db.execute(
            """SELECT
                (SELECT count(*) FROM subscriptions WHERE session_id = ?1 AND ended_at IS NULL),
                (SELECT consecutive_wakes FROM sessions WHERE id = ?1)""",
            (session_id,),
        ).fetchone()
        if waits >= limits.max_waits_per_session:
            return (
                f"This Session already has {waits} open waits (`limits.max_waits_per_session`). "
                "Cancel one, or combine several in a group."
            )
        if (wakes or 0) >= limits.max_consecutive_wakes:
            return (
                f"This Session was woken {wakes} times with no word from a person "
                "(`limits.max_consecutive_wakes`). Report to the user; once they reply, it can "
                "wait again."
            )
    subscriptions.insert(db, new, key, fingerprint)
    return new, fingerprint


def reset_wake_count(db: Connection, session_id: str) -> None:
    db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))


def delete_session(db: Connection, session_id: str) -> list[str]:
    """Remove the Session's waits, cursors, wakes and counters. Returns the waits' ids."""
    reset_wake_count(db, session_id)
    rows = db.execute("DELETE FROM subscriptions WHERE session_id = ? RETURNING id", (session_id,))
    return [each for (each,) in rows]
