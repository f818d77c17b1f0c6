"""What hooks and daemon know of a Session, in files, so that the gate works without the daemon.

wakeon-hook           the script that the client's hooks run
sessions/NAME.json    one `Record` for each Session that has called a wakeon tool
watched/SESSION       exists while a Session's hooks have work to do; the script skips the rest
restricted/TURN       exists for each Turn that may only read
tickets/CALL          which Session made a tool call, from its hook to the MCP server
"""

import fcntl
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from wakeon.hosts.agents.durable import write_durably

Mark = Literal["watched", "restricted"]


class WakeTurn(TypedDict):
    wakes: list[str]
    mode: str
    began: float
    ended: float | None


class Record(TypedDict):
    client: str
    id: str
    workspace: str
    # What is needed to find and run the same client again. Never a credential.
    environment: dict[str, str]
    # The client's process, where the client has no list of its own.
    process: int | None
    # False in a headless run.
    attended: bool
    # The latest Turn, and whether it is still running as far as hooks have told.
    turn: str
    busy: bool
    # A person has spoken since the daemon last looked.
    spoke: bool
    # The Session may have a wait or an undelivered wake.
    waiting: bool
    listener: int | None
    # When the doorbell was last rung, and how many in a row found nothing to admit.
    rung_at: float
    misses: int
    # A doorbell that has not come to the gate, or that must await the person's next prompt.
    doorbell: Literal["sending", "queued", "withheld"] | None
    # The Turn that stands at the gate.
    knock: str | None
    wake_turns: dict[str, WakeTurn]
    # Wakes whose result a tool call returned while they were on offer.
    read: list[str]
    # The worktree's fingerprint at the end of each Turn that registered a `continue` wait.
    worktrees: dict[str, str | None]


def new_record(client: str, session: str, workspace: str) -> Record:
    return Record(
        client=client,
        id=session,
        workspace=workspace,
        environment={},
        process=None,
        attended=True,
        turn="",
        busy=True,
        spoke=False,
        waiting=False,
        listener=None,
        rung_at=0,
        misses=0,
        doorbell=None,
        knock=None,
        wake_turns={},
        read=[],
        worktrees={},
    )


def session_name(client: str, session: str) -> str:
    """The id under which wakeon knows a client's Session."""
    return f"{client}-{_file_name(session)}"


def name_of(record: Record) -> str:
    return session_name(record["client"], record["id"])


def admitted(record: Record) -> set[str]:
    return set(record["read"]).union(*(turn["wakes"] for turn in record["wake_turns"].values()))


def seconds_until_ring(record: Record) -> float:
    """Doorbells that keep finding nothing to admit come ever more slowly."""
    pause: int = min(2 ** min(record["misses"], 9) - 1, 300)
    return min(max(record["rung_at"] + pause - time.time(), 0), pause)


def is_plain(identifier: str) -> bool:
    """Whether a mark for it has the same name, which is how the script finds it in an event."""
    return bool(identifier) and _file_name(identifier) == identifier


def _file_name(identifier: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"%{ord(found[0]):x}.", identifier)


class Ledger:
    def __init__(self, home: Path) -> None:
        self.folder = home / "agents"
        self.script = self.folder / "wakeon-hook"

    def read(self, name: str) -> Record | None:
        try:
            record: Record = json.loads(self._path("sessions", name + ".json").read_bytes())
        except FileNotFoundError:
            return None
        return record

    def records(self) -> Iterator[Record]:
        for path in sorted((self.folder / "sessions").glob("*.json")):
            if record := self.read(path.stem):
                yield record

    @contextmanager
    def edit(self, name: str, new: Record | None = None) -> Iterator[Record]:
        """Changes a record under its lock, durably. Raises KeyError if there is none, nor `new`."""
        with self._path("sessions", name + ".lock", create=True).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            stored = self.read(name)
            before, record = json.dumps(stored), stored or new
            if record is None:
                raise KeyError(name)
            yield record
            if (after := json.dumps(record)) != before:
                write_durably(self._path("sessions", name + ".json"), after.encode(), 0o600)

    def update(self, name: str, **fields: Any) -> None:
        with self.edit(name) as record:
            record.update(cast(Record, fields))

    def mark(self, kind: Mark, identifier: str) -> None:
        self._path(kind, _file_name(identifier), create=True).touch()

    def unmark(self, kind: Mark, identifier: str) -> None:
        self._path(kind, _file_name(identifier)).unlink(missing_ok=True)

    def is_marked(self, kind: Mark, identifier: str) -> bool:
        return self._path(kind, _file_name(identifier)).is_file()

    def issue(self, call: str, ticket: dict[str, Any]) -> None:
        self._path("tickets", _file_name(call), create=True).write_text(json.dumps(ticket))

    def redeem(self, call: str) -> dict[str, Any] | None:
        path = self._path("tickets", _file_name(call))
        try:
            ticket: dict[str, Any] = json.loads(path.read_bytes())
            path.unlink()
        except OSError:
            return None
        return ticket

    def forget(self, name: str, session: str) -> None:
        for turn in record["wake_turns"] if (record := self.read(name)) else ():
            self.unmark("restricted", turn)
        self.unmark("watched", session)
        for suffix in (".json", ".lock"):
            self._path("sessions", name + suffix).unlink(missing_ok=True)

    def prune(self, seconds: float) -> None:
        """Forgets what has not changed for this long, except Sessions that still wait."""
        oldest = time.time() - seconds
        waiting = [record for record in self.records() if record["waiting"]]
        kept = {record["id"] for record in waiting} | {name_of(record) for record in waiting}
        for path in self.folder.glob("*/*"):
            with suppress(FileNotFoundError):
                if path.stem not in kept and path.stat().st_mtime < oldest:
                    path.unlink()

    def _path(self, kind: str, name: str, *, create: bool = False) -> Path:
        if create:
            (self.folder / kind).mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder / kind / name
