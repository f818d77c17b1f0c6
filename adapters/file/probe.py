"""What the five conditions share: a look at the disk that can be put down and picked up again."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Container, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wakeon.adapters.contract import Condition, Context, Evaluation, Pending, Watch
from wakeon.adapters.file.conditions import File
from wakeon.adapters.file.prompter import Prompter
from wakeon.adapters.file.watcher import Folders, Interest, Watcher
from wakeon.adapters.paths import MISSING, Kinds, Reach
from wakeon.messages.base import utc

C = TypeVar("C", bound=Condition)
T = TypeVar("T")

# Work that yields wherever it may be interrupted.
Steps = Generator[None, None, T]
Signature = tuple[int, int, int, int]

CHUNK_BYTES = 1 << 20
# File times advance in ticks, so a second write within one may leave them as they were.
TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Sight:
    """How far a look has come."""

    evaluation: Evaluation
    is_finished: bool
    # Stands for the state of every file involved, even while their contents are unread.
    version: str


@dataclass(frozen=True, slots=True)
class Tools:
    context: Context[Any]
    watcher: Watcher
    # What was learnt from a file's contents, by its signature and the question.
    answers: "Answers"


class Answers:
    """A bounded memory of file contents, which outlasts the waits that asked."""

    _LIMIT = 100_000

    def __init__(self) -> None:
        self._newer: dict[object, Any] = {}
        self._older: dict[object, Any] = {}

    def get(self, key: object) -> Any:
        return self._newer.get(key) or self._older.get(key)

    def put(self, key: object, answer: Any) -> None:
        if len(self._newer) >= self._LIMIT:
            self._older, self._newer = self._newer, {}
        self._newer[key] = answer


class Probe(ABC, Generic[C]):
    """One condition on one path. It runs in a worker thread, and in one at a time."""

    reach: Reach

    def __init__(self, watch: Watch[File, C], tools: Tools, prompter: Prompter) -> None:
        self.path = watch.key
        self.name = watch.resource.path
        self.condition = watch.condition
        self.tools = tools
        self.prompter = prompter
        self.interest = Interest(prompter.soon)
        self.version = ""
        self.is_last_look = self._began_as_last = False
        self.used_at = tools.context.now()
        self._folders: Folders = {}
        self._steps: Steps[Evaluation] | None = None
        self.begin(watch)

    @classmethod
    def prepare(cls, reach: Reach, path: str, condition: C) -> Any:
        """At registration: refuse what cannot work, and return the first cursor."""

    def begin(self, watch: Watch[File, C]) -> None:
        """Set up from what the wait has stored."""

    @abstractmethod
    def look(self) -> Steps[Evaluation] | Evaluation: ...

    def so_far(self) -> Pending:
        return Pending(f"reading {self.name}")

    def advance(self, reach: Reach, until: float) -> Sight:
        """Look until done or until this monotonic time, so that a huge file holds up no other."""
        self.reach, self._folders = reach, {}
        self.used_at = self.tools.context.now()
        is_resumed = self._steps is not None
        if not is_resumed:
            self._began_as_last = self.is_last_look
        steps, self._steps = self._steps or self.look(), None
        if not isinstance(steps, Generator):
            return Sight(steps, True, self.version)
        try:
            while True:
                next(steps)
                if time.monotonic() >= until:
                    break
        except StopIteration as end:
            found: Evaluation = end.value
        else:
            self._steps = steps
            self.prompter.now()
            return Sight(self.so_far(), False, self.version)
        # What a long look found missing at its start may have come since.
        is_outdated = self.interest.changed or self.is_last_look != self._began_as_last
        if is_resumed and is_outdated and isinstance(found, Pending):
            self.prompter.now()
            return Sight(found, False, self.version)
        return Sight(found, True, self.version)

    def find(
        self, path: str, kinds: Kinds, *, inside: bool = False
    ) -> tuple[str, os.stat_result | None]:
        """Watch a path, then return where it leads and its state, or None if it is missing."""
        real = self.tools.watcher.follow(self.interest, path, self._folders, inside=inside)
        try:
            return real, self.reach.stat_at(path, real, kinds)
        except MISSING:
            return real, None

    def take_changed(self) -> set[str]:
        self._folders = {}
        return self.tools.watcher.take_changed(self.interest)

    def keep_following(self, paths: Container[str | None]) -> None:
        """Stop watching all but these and the probe's own path."""
        for path in list(self.interest.nodes):
            if path != self.path and path not in paths:
                self.tools.watcher.forget(self.interest, path)

    def close(self) -> None:
        self.tools.watcher.release(self.interest)
        self._steps = None


def state_of(reach: Reach, path: str, kinds: Kinds) -> os.stat_result | None:
    try:
        return reach.stat(path, kinds)
    except MISSING:
        return None


def signature(found: os.stat_result) -> Signature:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def version_of(total: int) -> str:
    """Text for a sum of the hashes of signatures. Whole numbers hash alike in every process."""
    return f"{total % 2**64:016x}"


def time_to_rest(found: os.stat_result, at_least: float = 0) -> float:
    """Seconds until the file has been still for long enough that its signature can be trusted."""
    tick = TICK_SECONDS if found.st_ctime_ns % 10**9 else _COARSE_TICK_SECONDS
    rest = max(tick, at_least)
    age = time.time() - found.st_ctime
    # A time in the future comes from another machine's clock, and says nothing.
    return rest - age if 0 <= age < rest else 0


def modified_at(found: os.stat_result) -> str:
    # Anyone can set a file's time, even to a year that a date cannot hold.
    return utc(min(max(found.st_mtime, 0), 2**37)).isoformat()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
