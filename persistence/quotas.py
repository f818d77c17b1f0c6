"""Rows of quotas."""

from dataclasses import astuple
from sqlite3 import Connection

from wakeon.messages.quota import QuotaState


def load_quota(db: Connection, name: str) -> QuotaState | None:
    row = db.execute("SELECT * FROM quotas WHERE name = ?", (name,)).fetchone()
    return QuotaState(*row) if row else None


def save_quota(db: Connection, quota: QuotaState) -> None:
    db.execute("REPLACE INTO quotas VALUES (?, ?, ?, ?, ?, ?)", astuple(quota))
