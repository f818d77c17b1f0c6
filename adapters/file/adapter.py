"""The `file` adapter. Events prompt a look, only the look decides, and a poll backs it up."""

import asyncio
import errno
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, TypeVar

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Batch,
    Caller,
    Context,
    CouldNotLook,
    Evaluation,
    Pending,
    Pin,
    RequestRefused,
    Result,
    Watch,
)
from wakeon.adapters.file.conditions import (
    Contains,
    Csv,
    Exists,
    File,
    FileCondition,
    FileConnection,
    Manifest,
    Quiet,
)
from wakeon.adapters.file.dataset import Dataset
from wakeon.adapters.file.log import Tail
from wakeon.adapters.file.manifest import ManifestProbe
from wakeon.adapters.file.marker import Marker
from wakeon.adapters.file.probe import Answers, Probe, Sight, Tools
from wakeon.adapters.file.prompter import Prompter
from wakeon.adapters.file.quiet import Stillness
from wakeon.adapters.file.watcher import Watcher
from wakeon.adapters.paths import PathRefused, Reach

T = TypeVar("T")
FileWatch = Watch[File, FileCondition]
# For each wait on a path, by its id.
Snapshot = dict[str, Sight | CouldNotLook]

# How long one read goes on hashing or parsing before other paths get their turn.
_SLICE_SECONDS = 0.05

_PROBES: dict[str, tuple[type[Probe[Any]], str]] = {
    "exists": (Marker, "file {}"),
    "manifest": (ManifestProbe, "files in {}"),
    "csv": (Dataset, "CSV {}"),
    "contains": (Tail, "text in {}"),
    "quiet": (Stillness, "quiet in {}"),
}


class _Subject:
    """One path, and a probe for each different question about it."""

    __slots__ = ("is_detached", "lock", "probes", "prompter", "pruned_at")

    def __init__(self, prompter: Prompter, now: float) -> None:
        self.prompter = prompter
        self.probes: dict[Hashable, Probe[Any]] = {}
        self.lock = threading.Lock()
        self.pruned_at = now
        self.is_detached = False


class FileAdapter(Adapter[File, FileCondition, FileConnection]):
    """A file or folder in the workspace."""

    source = "file"
    resource = File
    conditions = (Exists, Manifest, Csv, Contains, Quiet)
    settings = FileConnection
    example: ClassVar = {"resource": {"path": "out/_SUCCESS"}, "condition": {"type": "exists"}}
    local = True
    batch_size = 128
    concurrency = 2

    def __init__(self, context: Context[FileConnection]) -> None:
        super().__init__(context)
        self._tools = Tools(context, Watcher(context.settings.max_watches), Answers())
        self._subjects: dict[str, _Subject] = {}
        self._detached: list[_Subject] = []
        # Its own threads: a disk that hangs must not use up the Host's.
        self._threads = ThreadPoolExecutor(self.concurrency + 2, "wakeon-file")

    async def pin(self, resource: File, condition: FileCondition, caller: Caller) -> Pin:
        probe, title = _PROBES[condition.type]
        reach = Reach(caller, self.context.store_path)
        path = reach.absolute(resource.path)
        try:
            cursor = await self._in_thread(probe.prepare, reach, path, condition)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG):
                raise RequestRefused(_cannot_read(resource.path, error)) from None
            raise CouldNotLook(_cannot_read(resource.path, error)) from None
        return Pin(path, title.format(resource.path), cursor=cursor)

    async def read_many(self, batch: Batch[File, FileCondition]) -> Mapping[str, Snapshot]:
        return await self._in_thread(self._scan, {key: self._subjects[key] for key in batch}, batch)

    def evaluate(self, watch: FileWatch, snapshot: Snapshot) -> Evaluation:
        sight = _sight(watch, snapshot)
        if not sight.is_finished and self.context.now() >= watch.deadline:
            raise CouldNotLook(f"{watch.resource.path} was still being read")
        return sight.evaluation

    def moved_on(self, watch: FileWatch, snapshot: Snapshot, result: Result) -> str | None:
        if isinstance(watch.condition, Contains):
            return None  # That the text appeared stays true.
        sight = _sight(watch, snapshot)
        if isinstance(watch.condition, Exists):
            return sight.evaluation.progress if isinstance(sight.evaluation, Pending) else None
        if sight.version == result.version:
            return None
        if isinstance(watch.condition, Quiet):
            return f"{watch.resource.path} is no longer as it was"
        return sight.evaluation.progress if isinstance(sight.evaluation, Pending) else None

    def attach(self, key: str) -> None:
        prompter = Prompter(asyncio.get_running_loop(), partial(self.context.hint, key))
        self._subjects[key] = _Subject(prompter, self.context.now())

    def detach(self, key: str) -> None:
        self._detached.append(self._subjects.pop(key))
        if len(self._detached) == 1:
            asyncio.get_running_loop().call_soon(self._release_detached)

    def notes(self) -> Sequence[str]:
        return self._tools.watcher.notes()

    async def close(self) -> None:
        self._detached = []
        try:
            await self._in_thread(self._tools.watcher.close)
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._threads.submit(work, *arguments))

    def _release_detached(self) -> None:
        subjects, self._detached = self._detached, []
        if subjects:
            self._threads.submit(_release, subjects)

    def _scan(
        self, subjects: Mapping[str, _Subject], batch: Batch[File, FileCondition]
    ) -> dict[str, Snapshot]:
        until = time.monotonic() + _SLICE_SECONDS
        reaches: dict[Hashable, Reach] = {}
        snapshots: dict[str, Snapshot] = {}
        for key, subject in subjects.items():
            if not subject.lock.acquire(blocking=False):
                hung = CouldNotLook(f"an earlier read of {key} has not returned")
                snapshots[key] = {watch.id: hung for watch in batch[key]}
                continue
            try:
                snapshots[key] = self._look(subject, batch[key], reaches, until)
                self._prune(subject)
            finally:
                subject.lock.release()
                if subject.is_detached:
                    _release([subject])
        return snapshots

    def _look(
        self,
        subject: _Subject,
        watches: Sequence[FileWatch],
        reaches: dict[Hashable, Reach],
        until: float,
    ) -> Snapshot:
        askers: dict[Hashable, list[FileWatch]] = {}
        for watch in watches:
            askers.setdefault(_question(watch), []).append(watch)
        snapshot: Snapshot = {}
        for question, (first, *others) in askers.items():
            if question not in subject.probes:
                kind = _PROBES[first.condition.type][0]
                subject.probes[question] = kind(first, self._tools, subject.prompter)
            probe, now = subject.probes[question], self.context.now()
            probe.is_last_look = any(now >= each.deadline for each in (first, *others))
            reach = reaches.setdefault(_scope(first), Reach(first.caller, self.context.store_path))
            sight = _advance(probe, reach, until)
            snapshot |= {each.id: sight for each in (first, *others)}
        return snapshot

    def _prune(self, subject: _Subject) -> None:
        """Close the probes of waits that have left while others stayed. Polls use all the rest."""
        now = self.context.now()
        long_ago = now - 2 * self.context.polling.max_seconds
        if subject.pruned_at < long_ago:
            subject.pruned_at = now
            for question, probe in list(subject.probes.items()):
                if probe.used_at < long_ago:
                    subject.probes.pop(question).close()


def _scope(watch: FileWatch) -> Hashable:
    return watch.caller.role, watch.caller.workspace


def _question(watch: FileWatch) -> Hashable:
    """Waits share a probe unless the answer depends on when they began."""
    condition = watch.condition
    if isinstance(condition, Contains | Quiet) or (
        isinstance(condition, Exists) and condition.fresh
    ):
        return watch.id
    return _scope(watch), watch.resource.path, condition


def _advance(probe: Probe[Any], reach: Reach, until: float) -> Sight | CouldNotLook:
    try:
        return probe.advance(reach, until)
    except PathRefused as refusal:
        return AccessDenied(str(refusal))
    except OSError as error:
        kind = AccessDenied if isinstance(error, PermissionError) else CouldNotLook
        return kind(_cannot_read(probe.name, error))


def _release(subjects: list[_Subject]) -> None:
    for subject in subjects:
        subject.is_detached = True
        # A read that is still under way does this itself when it ends.
        if subject.lock.acquire(blocking=False):
            while subject.probes:
                subject.probes.popitem()[1].close()
            subject.lock.release()


def _sight(watch: FileWatch, snapshot: Snapshot) -> Sight:
    sight = snapshot[watch.id]
    if isinstance(sight, CouldNotLook):
        raise sight.with_traceback(None)
    return sight


def _cannot_read(name: str, error: OSError) -> str:
    return f"{name} cannot be read: {error.strerror or type(error).__name__}."
