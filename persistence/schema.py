"""Recognise a store, and bring it to the current schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

from wakeon.messages.errors import StoreRefused

APPLICATION_ID = 0x77616B65  # "wake"
# The nth file, in order of name, takes a store from schema n - 1 to n.
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def inspect(path: Path) -> int:
    """Return the file's schema version. It is opened read-only, so a refusal changes nothing."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            (application,) = db.execute("PRAGMA application_id").fetchone()
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (tables,) = db.execute("SELECT count(*) FROM sqlite_schema").fetchone()
            if application != APPLICATION_ID and (application or tables or version):
                raise StoreRefused(f"{path} is another program's database. Choose another path.")
            if version > len(MIGRATIONS):
                raise StoreRefused(
                    f"{path} has schema {version}, and this wakeon knows up to {len(MIGRATIONS)}. "
                    "Upgrade wakeon. The file was not changed."
                )
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        finding = str(error)
    if finding != "ok":
        raise StoreRefused(
            f"{path} is corrupt or not a wakeon store ({' '.join(finding.split())}). It was not "
            "changed: restore a backup, or move it away to start empty."
        )
    return int(version)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Apply every later migration, all in one transaction."""
    if scripts := [each.read_text(encoding="utf-8") for each in MIGRATIONS[version:]]:
        db.executescript(
            f"""BEGIN IMMEDIATE;
            {"".join(scripts)}
            PRAGMA application_id = {APPLICATION_ID};
            PRAGMA user_version = {len(MIGRATIONS)};
            COMMIT;"""
        )
