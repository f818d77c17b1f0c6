"""Read-only questions that Hosts, tools and the terminal ask."""

from sqlite3 import Connection

from wakeon.messages.views import WaitView
from wakeon.persistence import subscriptions, wakes


def find(db: Connection, id_or_suffix: str, session_id: str | None) -> list[WaitView]:
    """At most two matches: enough to tell none, one and several apart."""
    scope = "?2 IS NULL" if session_id is None else "session_id = ?2"
    for match in ("id = ?1", "substr(id, -length(?1)) = ?1"):
        question = f"SELECT id FROM subscriptions WHERE {match} AND {scope} LIMIT 2"
        if ids := [each for (each,) in db.execute(question, (id_or_suffix, session_id))]:
            return _views(db, ids)
    return []


def listing(db: Connection, session_id: str | None, finished: bool, limit: int) -> list[WaitView]:
    """Undelivered wakes, then open waits by deadline, then if asked the latest finished ones."""
    scope = "?1 IS NULL" if session_id is None else "session_id = ?1"
    questions = [
        f"SELECT subscription_id FROM wakes WHERE {scope} AND settled_at IS NULL",
        f"SELECT id FROM subscriptions WHERE {scope} AND ended_at IS NULL ORDER BY deadline",
        f"""SELECT id FROM subscriptions WHERE {scope} AND ended_at IS NOT NULL
        ORDER BY ended_at DESC""",
    ]
    ids = {
        each: None
        for question in questions[: 3 if finished else 2]
        for (each,) in db.execute(f"{question} LIMIT ?2", (session_id, limit))
    }
    return _views(db, list(ids)[:limit])


def waiting(db: Connection, session_id: str, goal_id: str | None) -> list[WaitView]:
    """The waits that still owe this Session a Turn: open, or ended and on their way."""
    rows = db.execute(
        """SELECT id FROM subscriptions WHERE session_id = ?1 AND ended_at IS NULL
        UNION SELECT subscription_id FROM wakes
        WHERE session_id = ?1 AND settled_at IS NULL AND delivery != 'uncertain'""",
        (session_id,),
    )
    views = _views(db, [each for (each,) in rows])
    return [view for view in views if goal_id in (None, view.goal_id)]


def _views(db: Connection, ids: list[str]) -> list[WaitView]:
    return [
        WaitView.of(each, None if each.is_open else wakes.load(db, each.id))
        for each in subscriptions.load_all(db, ids)
    ]
