"""Rows of subscriptions, their targets and their cursors. Each function is one operation."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter, itemgetter
from sqlite3 import Connection
from typing import Any

from pydantic import TypeAdapter

from wakeon.messages.base import freeze, thaw
from wakeon.messages.lifecycle import Deliver, Effect, Withdraw
from wakeon.messages.request import Caller
from wakeon.messages.subscription import Member, Result, Subscription, Target
from wakeon.persistence import receipts, wakes

_STATE = ("status", "question", "revision", "crashes", "crashed_at", "ended_at")
_TARGET = (
    *("source", "connection", "resource_type", "resource_id", "resource"),
    *("condition_type", "condition_version", "condition", "pinned", "title", "deadline"),
)
_CURSOR = (
    *("cursor", "progress", "detail", "version", "level", "due_at", "polls"),
    *("errors", "error", "denied_since"),
)
_state_values, _target_values, _cursor_values = (
    attrgetter(*columns) for columns in (_STATE, _TARGET, _CURSOR)
)
_SELECT = f"""
    SELECT s.id, s.session_id, s.caller, s.created_at, s.deadline, s.rule, s.reason, s.notes,
        {", ".join(f"s.{name}" for name in _STATE)},
        {", ".join(f"t.{name}" for name in _TARGET)},
        {", ".join(f"c.{name}" for name in _CURSOR)}, c.result
    FROM json_each(?) AS wanted
    JOIN subscriptions AS s ON s.id = wanted.value
    LEFT JOIN targets AS t ON t.subscription_id = s.id
    LEFT JOIN cursors AS c ON c.subscription_id = s.id AND c.position = t.position
    ORDER BY wanted.key, t.position"""
_STATE_AT = 8
_TARGET_AT = _STATE_AT + len(_STATE)
_CURSOR_AT = _TARGET_AT + len(_TARGET)


def insert(db: Connection, new: Subscription, key: str | None, fingerprint: str | None) -> None:
    db.execute(
        "INSERT INTO subscriptions VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
        (
            *(new.id, new.caller.session_id, key, fingerprint),
            new.caller.model_dump_json(exclude_defaults=True),
            *(new.rule, new.reason, freeze(new.notes or None), new.created_at, new.deadline),
            *_state_values(new),
        ),
    )
    for position, member in enumerate(new.members):
        db.execute(
            "INSERT INTO targets VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
            (new.id, position, *_target_values(member.target)),
        )
        _save_cursor(db, new.id, position, member)


def save(db: Connection, old: Subscription, new: Subscription, effect: Effect | None) -> bool:
    """Commit a transition with its cursors, receipts and wake. False: another one came first."""
    if isinstance(effect, Withdraw) and not wakes.withdraw(db, new.id, new.ended_at):
        return False
    replaced = db.execute(
        """UPDATE subscriptions
        SET status = ?, question = ?, revision = ?, crashes = ?, crashed_at = ?, ended_at = ?
        WHERE id = ? AND revision = ?""",
        (*_state_values(new), new.id, old.revision),
    )
    if not replaced.rowcount:
        return False
    for position, (before, member) in enumerate(zip(old.members, new.members, strict=True)):
        if member is not before:
            _save_cursor(db, new.id, position, member)
            if (result := member.result) and result.event_id:
                target = member.target
                receipts.add(
                    db, target.connection, result.event_id, target.resource_id, None, result.at
                )
    if isinstance(effect, Deliver):
        wakes.insert(db, effect.wake)
    return True


def load(db: Connection, subscription_id: str) -> Subscription | None:
    found = load_all(db, [subscription_id])
    return found[0] if found else None


def load_all(db: Connection, ids: Sequence[str]) -> list[Subscription]:
    rows = db.execute(_SELECT, (freeze(ids),)).fetchall()
    return [_decode(list(group)) for _, group in groupby(rows, itemgetter(0))]


def open_ids(db: Connection) -> list[tuple[str, float]]:
    """The id and deadline of every open subscription, nearest deadline first."""
    return db.execute(
        "SELECT id, deadline FROM subscriptions WHERE ended_at IS NULL ORDER BY deadline"
    ).fetchall()


def open_on(db: Connection, connection: str, resource_id: str) -> list[str]:
    rows = db.execute(
        """SELECT DISTINCT id FROM targets CROSS JOIN subscriptions ON id = subscription_id
        WHERE connection = ? AND resource_id = ? AND ended_at IS NULL""",
        (connection, resource_id),
    )
    return [each for (each,) in rows]


def by_key(db: Connection, session_id: str, key: str) -> tuple[Subscription, str] | None:
    """The subscription registered under this key, and the fingerprint of its request."""
    row = db.execute(
        "SELECT id, fingerprint FROM subscriptions WHERE session_id = ? AND idempotency_key = ?",
        (session_id, key),
    ).fetchone()
    return (load_all(db, [row[0]])[0], row[1]) if row else None


def _save_cursor(db: Connection, subscription_id: str, position: int, member: Member) -> None:
    result = _results().dump_json(member.result).decode() if member.result else None
    db.execute(
        "REPLACE INTO cursors VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
        (subscription_id, position, *_cursor_values(member), result),
    )


@cache
def _results() -> TypeAdapter[Result]:
    return TypeAdapter(Result)


def _decode(rows: list[tuple[Any, ...]]) -> Subscription:
    subscription_id, session_id, caller, created_at, deadline, rule, reason, notes = rows[0][:8]
    state = rows[0][_STATE_AT:_TARGET_AT]
    # An unreadable row keeps whatever still reads, above all its deadline, and blocks no other.
    try:
        caller = Caller.model_validate_json(caller)
    except ValueError:
        caller, rows = Caller(session_id=session_id), []
    try:
        members = tuple(map(_decode_member, rows))
        notes = thaw(notes) or ()
        return Subscription(
            subscription_id, caller, members, created_at, deadline, rule, reason, notes, *state
        )
    except ValueError:
        _, _, revision, _, _, ended_at = state
        return Subscription(
            *(subscription_id, caller, (), created_at, deadline),
            reason=reason,
            status="active" if ended_at is None else "failed",
            revision=revision,
            ended_at=ended_at,
        )


def _decode_member(row: tuple[Any, ...]) -> Member:
    values: Any = (*row[_CURSOR_AT:-1], row[-1] and _results().validate_json(row[-1]))
    return Member(Target(*row[_TARGET_AT:_CURSOR_AT]), *values)
