"""The Host's own database, which is also the storm's record of what really happened."""

import hashlib
import random
import sqlite3

from wakeon import Admitted, Busy

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE waits (
    number INTEGER PRIMARY KEY, pull INTEGER, subscription_id TEXT,
    caused INTEGER NOT NULL DEFAULT 0, cancelled INTEGER, done INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX unfinished ON waits (number) WHERE NOT done;
CREATE TABLE merges (pull INTEGER);
CREATE TABLE turns (number INTEGER, wake_id TEXT, digest TEXT, was_caused INTEGER, wake TEXT);
CREATE INDEX turns_by_wake ON turns (wake_id);
CREATE INDEX turns_by_number ON turns (number);
CREATE TABLE remarks (kind TEXT, number INTEGER);
CREATE TABLE gate (allowed INTEGER, registered INTEGER, calm INTEGER);
INSERT INTO gate VALUES (0, 0, 0);
CREATE TRIGGER counting AFTER UPDATE OF subscription_id ON waits
BEGIN UPDATE gate SET registered = registered + 1; END;
"""


class Journal:
    def __init__(self, plan):
        path = plan.folder / "journal.db"
        is_new = not path.exists()
        self.db = sqlite3.connect(path, isolation_level=None, timeout=300)
        # What is written survives SIGKILL without reaching the disk.
        self.db.execute("PRAGMA synchronous = OFF")
        if is_new:
            self.db.executescript(_SCHEMA)

    def close(self):
        self.db.close()

    def value(self, question, *arguments):
        rows = self.db.execute(question, arguments).fetchall()
        return rows[0][0] if rows else None

    def note(self, number, column, value=True):
        self.db.execute(f"UPDATE waits SET {column} = ? WHERE number = ?", (value, number))

    def remark(self, kind, number):
        self.db.execute("INSERT INTO remarks VALUES (?, ?)", (kind, number))


class JournalHost:
    """Half of its Sessions take every offer as a new Turn, so nothing here can hide a repeat."""

    def __init__(self, journal):
        self._journal = journal

    def deduplicates(self, wake):
        return wake.provenance.caller.labels["deduplicates"] == "true"

    async def admit(self, wake):
        journal, text = self._journal, wake.model_dump_json()
        number = int(wake.provenance.caller.labels["number"])
        digest = hashlib.sha256(text.encode()).hexdigest()
        earlier = journal.value("SELECT digest FROM turns WHERE wake_id = ?", wake.id)
        if earlier and self.deduplicates(wake):
            journal.remark("offered again" if earlier == digest else "altered", number)
            return Admitted()
        if random.random() < 0.01:
            return Busy()
        journal.db.execute(
            "INSERT INTO turns SELECT number, ?, ?, caused, ? FROM waits WHERE number = ?",
            (wake.id, digest, text, number),
        )
        return Admitted()
