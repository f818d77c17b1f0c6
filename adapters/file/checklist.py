"""What `manifest` and `csv` share: a declared set of files, each of which must pass a check.

A look visits only the files that events have named, and reads only those that changed, so filling
in n files costs n checks. A sweep over all of them backs the events up and precedes any success.
"""

import os
import time
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO, Protocol

from wakeon.adapters.contract import Evaluation, Pending, Satisfied, Watch
from wakeon.adapters.file.conditions import File
from wakeon.adapters.file.probe import (
    TICK_SECONDS,
    C,
    Probe,
    Signature,
    Steps,
    count,
    signature,
    time_to_rest,
    version_of,
)
from wakeon.adapters.file.writers import Writers
from wakeon.adapters.paths import FILE, MISSING, PathRefused

# Sweeps that nothing prompted are spaced so that they visit this many files a second at most.
_SWEEP_RATE = 200
_ALWAYS_SWEPT = 20
_NAMED, _LISTED = 3, 20
_BEING_WRITTEN = "is still being written"


class Check(Protocol):
    """What one file must be. A problem is a phrase that follows the file's name."""

    @property
    def question(self) -> Hashable | None:
        """What `read` finds out, which is remembered until the file changes. None to skip it."""

    @property
    def proves_complete(self) -> bool:
        """A file that passes cannot be half written."""

    def glance(self, size: int) -> str | None:
        """A problem that the size alone shows."""

    def read(self, file: BinaryIO) -> Steps[Any]: ...

    def judge(self, answer: Any) -> str | None: ...

    def facts(self, answer: Any) -> dict[str, Any]: ...


@dataclass(slots=True, eq=False)
class Entry:
    name: str
    check: Check
    real: str = ""
    found: os.stat_result | None = None
    answer: Any = None
    # How long the last reading took. A file that changes must rest as long before the next.
    cost: float = 0

    @property
    def signature(self) -> Signature | None:
        return None if self.found is None else signature(self.found)

    @property
    def weight(self) -> int:
        return 0 if self.found is None else hash(signature(self.found))


class Checklist(Probe[C]):
    def begin(self, watch: Watch[File, C]) -> None:
        self.entries: dict[str, Entry] = {}
        # Files that vouch for the others and must be complete themselves: a name by real path.
        self.vouching: dict[str, str] = {}
        self.weight = 0
        self._problems: OrderedDict[str, str] = OrderedDict()
        self._unread: dict[str, None] = {}
        self._unvisited: set[str] = set()
        self._refusals: dict[str, PathRefused | OSError] = {}
        self._swept_at = self.used_at
        self._writers = Writers()
        # The real paths of the files that a writer could still be adding to.
        self._unproven: dict[str, str] | None = None

    @abstractmethod
    def declare(self) -> Pending | None:
        """Bring the set of files up to date with `expect`, or say why it is not known yet."""

    @abstractmethod
    def summary(self) -> str: ...

    def expect(self, files: Mapping[str, tuple[str, Check]]) -> None:
        """Take a name and a check for each path. What is known of unchanged ones is kept."""
        for path, entry in list(self.entries.items()):
            if files.get(path) != (entry.name, entry.check):
                self.weight -= self.entries.pop(path).weight
                self._clear(path)
        for path, (name, check) in files.items():
            if path not in self.entries:
                self.entries[path] = Entry(name, check)
                self._problems[path] = "is missing"
                self._unvisited.add(path)
        self._unproven = None

    def look(self) -> Steps[Evaluation]:
        since = abs(self.used_at - self._swept_at)
        is_due = since * _SWEEP_RATE >= len(self.entries) - _ALWAYS_SWEPT
        if undeclared := self._survey(sweep=is_due or self.is_last_look):
            return undeclared
        for path in list(self._unread):
            yield from self._examine(path)
        for refusal in self._refusals.values():
            raise refusal.with_traceback(None)
        if self._problems:
            return self.so_far()
        if name := self._still_open():
            return Pending(f"{name} is still open for writing")

        version = self.version
        if undeclared := self._survey(sweep=True):
            return undeclared
        if self._problems or self.version != version:
            self.prompter.soon()
            return self.so_far()
        return Satisfied(self.summary(), evidence=self._evidence(), version=version)

    def so_far(self) -> Pending:
        total, waiting = len(self.entries), len(self._problems)
        rows = [
            {"file": self.entries[path].name, "state": problem}
            for path, problem in islice(self._problems.items(), _LISTED)
        ]
        parts = [f"{row['file']} {row['state']}" for row in rows[:_NAMED]]
        if total > 1 or self.vouching:
            parts.insert(0, f"{total - waiting:,} of {count(total, 'file')}")
        if waiting > _NAMED:
            parts.append(f"{waiting - _NAMED:,} more")
        detail = {"files": total, "ready": total - waiting, "table": rows}
        return Pending("; ".join(parts) or f"{self.name} {_BEING_WRITTEN}", detail)

    def _survey(self, *, sweep: bool) -> Pending | None:
        """Note which files have changed, without reading any."""
        self._unvisited |= self.take_changed()
        if undeclared := self.declare():
            self.version = ""
            return undeclared
        paths: Iterable[str] = chain(self._unvisited, list(self._refusals))
        if sweep:
            paths, self._swept_at = self.entries, self.used_at
        for path in paths:
            if path in self.entries:
                self._visit(path, self.entries[path])
        self._unvisited = set()
        self.version = version_of(self.weight)
        return None

    def _visit(self, path: str, entry: Entry) -> None:
        try:
            real, found = self.find(path, FILE)
        except (PathRefused, OSError) as refusal:
            self._refuse(path, refusal)
            return
        was_refused = self._refusals.pop(path, None) is not None
        if not was_refused and (found and signature(found)) == entry.signature:
            return
        if real != entry.real:
            self._unproven = None
        self.weight -= entry.weight
        entry.real, entry.found = real, found
        self.weight += entry.weight
        self._clear(path)
        if found is None:
            self._problems[path] = "is missing"
        elif problem := entry.check.glance(found.st_size):
            self._report(path, problem)
        elif entry.check.question is not None:
            self._report(path, "is being checked")
            self._unread[path] = None

    def _examine(self, path: str) -> Steps[None]:
        entry, answers = self.entries[path], self.tools.answers
        assert entry.found is not None
        key = (entry.found.st_dev, entry.signature, entry.check.question)
        entry.answer = answers.get(key)
        if entry.answer is None:
            yield
            try:
                entry.answer = yield from self._read(path, entry, entry.found)
            except MISSING:
                pass
            except (PathRefused, OSError) as refusal:
                self._refuse(path, refusal)
                return
        if entry.answer is None:
            self._report(path, _BEING_WRITTEN)
            self._unvisited.add(path)
            self.prompter.after(time_to_rest(entry.found, entry.cost))
            return
        answers.put(key, entry.answer)
        self._clear(path)
        if problem := entry.check.judge(entry.answer):
            self._report(path, problem)

    def _read(self, path: str, entry: Entry, found: os.stat_result) -> Steps[Any]:
        """The check's answer, or None if the file will not hold still."""
        if not has_rested(found, entry.cost):
            return None
        started = time.monotonic()
        with self.reach.open(path) as file:
            steps = entry.check.read(file)
            try:
                while signature(os.fstat(file.fileno())) == entry.signature:
                    next(steps)
                    yield
            except StopIteration as end:
                if signature(os.fstat(file.fileno())) == entry.signature:
                    return end.value
            finally:
                steps.close()
                entry.cost = time.monotonic() - started
        return None

    def _still_open(self) -> str | None:
        if self._unproven is None:
            entries = (each for each in self.entries.values() if not each.check.proves_complete)
            self._unproven = {each.real: each.name for each in entries} | self.vouching
        real = self._writers.any_of(self._unproven)
        return real and self._unproven[real]

    def _evidence(self) -> dict[str, Any]:
        sizes = [each.found.st_size if each.found else 0 for each in self.entries.values()]
        rows = [
            {"file": each.name, "size": size, **each.check.facts(each.answer)}
            for each, size in zip(self.entries.values(), sizes[:_LISTED], strict=False)
        ]
        return {"path": self.path, "files": len(sizes), "bytes": sum(sizes), "table": rows}

    def _report(self, path: str, problem: str) -> None:
        """A file that is there but wrong says more than one that is missing, so it leads."""
        self._problems[path] = problem
        self._problems.move_to_end(path, last=False)

    def _refuse(self, path: str, refusal: PathRefused | OSError) -> None:
        self._clear(path)
        self._report(path, "cannot be read")
        self._refusals[path] = refusal

    def _clear(self, path: str) -> None:
        for record in (self._problems, self._unread, self._refusals):
            record.pop(path, None)


def has_rested(found: os.stat_result, at_least: float = 0) -> bool:
    """Whether a file may be read now. A wait of one tick is simply slept through."""
    rest = time_to_rest(found, at_least)
    if 0 < rest <= TICK_SECONDS:
        time.sleep(rest)
    return rest <= TICK_SECONDS
