"""The reference Host's own state: Sessions, Goals, Turns and admissions, in SQLite.

The open rows of `turns` are the Host's only queue and its only record of what is running.
"""

import sqlite3
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from examples.reference_host.model import Message
from wakeon import Provenance, Wake, render
from wakeon.hosts.goals import Goal
from wakeon.messages.request import Mode

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, wake_mode TEXT NOT NULL, goal_id TEXT);
CREATE TABLE IF NOT EXISTS goals (
    id TEXT PRIMARY KEY, objective TEXT NOT NULL, status TEXT NOT NULL,
    max_iterations INTEGER, token_budget INTEGER
);
CREATE TABLE IF NOT EXISTS turns (
    position INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, session_id TEXT NOT NULL, goal_id TEXT,
    origin TEXT NOT NULL, mode TEXT NOT NULL, state TEXT NOT NULL, tokens INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS messages (turn INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS admissions (
    wake_id TEXT PRIMARY KEY, turn_id TEXT, provenance TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS turns_by_session ON turns (session_id, state);
CREATE INDEX IF NOT EXISTS turns_by_goal ON turns (goal_id);
CREATE INDEX IF NOT EXISTS messages_by_turn ON messages (turn);
"""

Ending = Literal["done", "failed", "interrupted"]


@dataclass(frozen=True)
class Turn:
    position: int
    id: str
    session_id: str
    goal_id: str | None
    origin: Literal["person", "goal", "wake"]
    mode: Mode
    state: Literal["open"] | Ending
    tokens: int


class Records:
    """Each method is one transaction."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.row_factory = sqlite3.Row
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    # Sessions

    def save_session(self, session_id: str, wake_mode: Mode) -> None:
        self._write(
            "INSERT INTO sessions VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET wake_mode = ?2",
            session_id,
            wake_mode,
        )

    def session_ids(self) -> list[str]:
        return [row["id"] for row in self._read("SELECT id FROM sessions")]

    def wake_mode(self, session_id: str) -> Mode | None:
        """What the user lets follow-ups do. None if there is no such Session."""
        rows = self._read("SELECT wake_mode FROM sessions WHERE id = ?", session_id)
        return rows[0]["wake_mode"] if rows else None

    # Goals

    def replace_goal(self, session_id: str, objective: str, *limits: int | None) -> None:
        goal_id = str(uuid.uuid4())
        with self._db as db:
            db.execute(
                "INSERT INTO goals VALUES (?, ?, 'active', ?, ?)", (goal_id, objective, *limits)
            )
            db.execute("UPDATE sessions SET goal_id = ? WHERE id = ?", (goal_id, session_id))

    def move_goal(self, goal_id: str, status: str) -> None:
        self._write(
            "UPDATE goals SET status = ? WHERE id = ? AND status IN ('active', 'paused')",
            status,
            goal_id,
        )

    def goal(self, session_id: str) -> Goal | None:
        """Its spending is summed from its Turns, so that none can go uncharged."""
        rows = self._read(
            """SELECT goals.id, status, max_iterations, token_budget,
                total(origin = 'goal') AS iterations, total(tokens) AS tokens
            FROM sessions JOIN goals ON goals.id = sessions.goal_id
            LEFT JOIN turns ON turns.goal_id = goals.id
            WHERE sessions.id = ? GROUP BY goals.id""",
            session_id,
        )
        return Goal(**rows[0]) if rows else None

    def objective(self, goal_id: str) -> str:
        return str(self._read("SELECT objective FROM goals WHERE id = ?", goal_id)[0]["objective"])

    # Turns

    def add_turn(self, session_id: str, goal_id: str | None, opening: Message) -> None:
        with self._db:
            self._insert_turn(str(uuid.uuid4()), session_id, goal_id, "continue", opening)

    def add_admission(self, wake: Wake) -> None:
        """The wake's id and its Turn commit together. That is what makes it exactly one."""
        turn_id = None if wake.mode == "notify" else wake.turn_id
        with self._db as db:
            provenance = wake.provenance.model_dump_json()
            db.execute("INSERT INTO admissions VALUES (?, ?, ?)", (wake.id, turn_id, provenance))
            if turn_id:
                opening = Message(role="wake", text=render(wake))
                goal_id = wake.provenance.caller.goal_id
                self._insert_turn(turn_id, wake.session_id, goal_id, wake.mode, opening)

    def is_admitted(self, wake_id: str) -> bool:
        return bool(self._read("SELECT 1 FROM admissions WHERE wake_id = ?", wake_id))

    def provenance(self, turn: Turn) -> Provenance | None:
        rows = self._read("SELECT provenance FROM admissions WHERE turn_id = ?", turn.id)
        return Provenance.model_validate_json(rows[0]["provenance"]) if rows else None

    def turns(self, session_id: str) -> list[Turn]:
        rows = self._read("SELECT * FROM turns WHERE session_id = ? ORDER BY position", session_id)
        return [Turn(**row) for row in rows]

    def open_turn(self, session_id: str) -> Turn | None:
        rows = self._read(
            "SELECT * FROM turns WHERE session_id = ? AND state = 'open' ORDER BY position LIMIT 1",
            session_id,
        )
        return Turn(**rows[0]) if rows else None

    def settle(self, turn: Turn, ending: Ending) -> None:
        self._write("UPDATE turns SET state = ? WHERE id = ?", ending, turn.id)

    def append(self, turn: Turn, message: Message) -> None:
        with self._db:
            self._insert_message(turn.position, message)

    def transcript(self, turn: Turn) -> list[Message]:
        """The Session's messages up to and including this Turn's."""
        rows = self._read(
            """SELECT body FROM messages JOIN turns ON turn = position
            WHERE session_id = ? AND position <= ? ORDER BY position, messages.rowid""",
            turn.session_id,
            turn.position,
        )
        return [Message.model_validate_json(row["body"]) for row in rows]

    def _insert_turn(
        self, turn_id: str, session_id: str, goal_id: str | None, mode: Mode, opening: Message
    ) -> None:
        (position,) = self._db.execute(
            "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, 'open', 0) RETURNING position",
            (turn_id, session_id, goal_id, opening.role, mode),
        ).fetchone()
        self._insert_message(position, opening)

    def _insert_message(self, position: int, message: Message) -> None:
        db = self._db
        db.execute("INSERT INTO messages VALUES (?, ?)", (position, message.model_dump_json()))
        db.execute(
            "UPDATE turns SET tokens = tokens + ? WHERE position = ?", (message.tokens, position)
        )

    def _read(self, question: str, *values: object) -> list[sqlite3.Row]:
        return self._db.execute(question, values).fetchall()

    def _write(self, statement: str, *values: object) -> None:
        with self._db as db:
            db.execute(statement, values)
