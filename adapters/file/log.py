"""`contains`: literal text in a log that grows, is truncated and is rotated."""

import codecs
import os
import re
import time
import unicodedata
import zlib
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from wakeon.adapters.contract import Evaluation, Pending, Satisfied, Watch
from wakeon.adapters.file.conditions import Contains, File
from wakeon.adapters.file.probe import CHUNK_BYTES, Probe, Steps
from wakeon.adapters.paths import FILE, MISSING, PathRefused, Reach

_SAMPLE_BYTES = 4096
_CONTEXT_BYTES = 400
_COLOUR_BYTES = 1024
_MAX_ROTATED = 8
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# What follows the log's name in `app.log.1` and `app.log-20270102`, but not in `app.log.2.gz`.
_NUMBERED = re.compile(r"[._-]\d[\d._T-]*")


class Place(NamedTuple):
    """How far one file has been read."""

    inode: int
    offset: int
    # A checksum of the first and the last bytes read, which tells a rewritten file from a longer.
    sample: int

    @classmethod
    def at(cls, descriptor: int, offset: int) -> "Place":
        length = min(offset, _SAMPLE_BYTES)
        ends = os.pread(descriptor, length, 0) + os.pread(descriptor, length, offset - length)
        return cls(os.fstat(descriptor).st_ino, offset, zlib.crc32(ends))

    def holds_in(self, descriptor: int) -> bool:
        return Place.at(descriptor, self.offset) == self


class Tail(Probe[Contains]):
    """The cursor holds the place in the log and in its rotated files, by path."""

    @classmethod
    def prepare(cls, reach: Reach, path: str, condition: Contains) -> Any:
        places = {}
        with suppress(*MISSING), reach.open(path) as file:
            end = os.fstat(file.fileno()).st_size if condition.fresh else 0
            places[path] = Place.at(file.fileno(), end)
        # What was rotated out earlier is old news, even if its writer adds to it once more.
        for old in _rotations(Path(reach.resolve(path)), ()):
            with suppress(OSError, PathRefused), reach.open(old) as file:
                places[old] = Place.at(file.fileno(), os.fstat(file.fileno()).st_size)
        return {"places": places, "readAt": time.time_ns()}

    def begin(self, watch: Watch[File, Contains]) -> None:
        self._cursor, self._saved_at = watch.cursor, self.used_at
        self._places = {path: Place(*each) for path, each in watch.cursor["places"].items()}
        # The time of the newest write that is accounted for. A rotation older than it is old news.
        self._read_at: int = watch.cursor["readAt"]
        self._match: Satisfied | None = None
        self._is_missing = False

    def look(self) -> Steps[Evaluation]:
        self.take_changed()
        if self._match is not None:
            return self._match
        real, found = self.find(self.path, FILE)
        self._is_missing = found is None
        before, places = self._places.get(self.path), {}
        has_moved = before is not None
        with suppress(*MISSING), self.reach.open(self.path) as file:
            start = Place.at(file.fileno(), 0)
            if before is not None and before.holds_in(file.fileno()):
                start, has_moved = before, False
            places[self.path] = yield from self._search(self.path, file.fileno(), start)

        # A writer carries on in the rotated file until it is told to open the new one.
        rotated = [path for path in self._places if path != self.path]
        # A log that was empty or missing cannot show that it was filled and rotated since.
        if has_moved or (not (before and before.offset) and os.path.lexists(f"{real}.1")):
            rotated = _rotations(Path(real), {place.inode for place in self._places.values()})
        for path in rotated:
            with suppress(*MISSING, PathRefused, PermissionError), self.reach.open(path) as file:
                if self._match is None and (resumed := self._resume(path, file.fileno(), real)):
                    self.find(path, FILE)
                    places[path] = yield from self._search(path, file.fileno(), resumed)
        if self._match is not None:
            return self._match

        self._places, self._read_at = places, max(self._read_at, found.st_mtime_ns if found else 0)
        self.keep_following(places)
        # Reading a little again after a restart is cheaper than a commit for each line.
        is_due = abs(self.used_at - self._saved_at) >= self.tools.context.polling.base_seconds
        if has_moved or is_due:
            self._cursor, self._saved_at = {"places": places, "readAt": self._read_at}, self.used_at
        return self.so_far()

    def so_far(self) -> Pending:
        progress = f"{self.name} does not contain `{self.condition.text}`"
        if self._is_missing:
            progress = f"{self.name} does not exist"
        elif self.condition.fresh:
            progress = f"{self.name} has no new `{self.condition.text}`"
        return Pending(progress, version=str(self._cursor["readAt"]), cursor=self._cursor)

    def _resume(self, path: str, descriptor: int, log: str) -> Place | None:
        """Where to carry on in a rotated file, or None if it holds nothing new from the log."""
        for known in sorted(self._places.values(), key=lambda place: -place.offset):
            here = Place.at(descriptor, known.offset)
            if known.offset and here.sample == known.sample:  # Renamed, or copied.
                return here
            # With no bytes to compare, the name guards against a deleted log's inode being reused.
            if here == known and Path(path).name.startswith(Path(log).stem):
                return here
        is_unread = _is_numbered(path, log) and os.fstat(descriptor).st_mtime_ns > self._read_at
        return Place.at(descriptor, 0) if is_unread else None

    def _search(self, path: str, descriptor: int, place: Place) -> Steps[Place]:
        encoding = _ENCODINGS.get(os.pread(descriptor, 2, 0), "utf-8")
        pattern, end = _pattern(self.condition.text, encoding), os.fstat(descriptor).st_size
        overlap = 4 * len(self.condition.text) + _COLOUR_BYTES
        while place.offset < end:
            # The text may have begun in what was read before.
            begin = max(place.offset - overlap, 0)
            reached = Place.at(descriptor, min(place.offset + CHUNK_BYTES, end))
            chunk = os.pread(descriptor, reached.offset - begin, begin)
            found = pattern.search(chunk)
            while found and begin + found.end() <= place.offset:
                found = pattern.search(chunk, found.start() + 1)
            if found:
                offset = begin + found.start()
                line = _line_at(descriptor, offset, len(found[0]), encoding)
                self._match = Satisfied(
                    f"{self.name} contains `{self.condition.text}`",
                    evidence={"path": path, "offset": offset, "line": line},
                    version=f"{place.inode}-{offset}",
                )
            # If it was truncated meanwhile, the next look starts over.
            if self._match is not None or not place.holds_in(descriptor):
                break
            place = reached
            if place.offset < end:
                yield
        return place


@lru_cache(maxsize=1024)
def _pattern(text: str, encoding: str) -> re.Pattern[bytes]:
    """The text as a terminal shows it, where colours and the forms of a character look alike."""

    def literal(part: str) -> bytes:
        return re.escape(part.encode(encoding))

    def forms(character: str) -> bytes:
        alike = (
            " \xa0"
            if character in " \xa0"
            else (character, unicodedata.normalize("NFD", character))
        )
        return b"(?:%b)" % b"|".join(map(literal, dict.fromkeys(alike)))

    colours = rb"(?:%b[\d;\0]{0,64}%b)*" % (literal("\x1b["), literal("m"))
    return re.compile(colours.join(map(forms, text)))


def _rotations(log: Path, inodes: Container[int]) -> list[str]:
    """The newest files beside the log that may once have been it, or are named as if so."""
    found = []
    with suppress(*MISSING, PermissionError), os.scandir(log.parent) as listing:
        for entry in listing:
            if entry.name != log.name and (
                entry.inode() in inodes or _is_numbered(entry.path, str(log))
            ):
                with suppress(*MISSING):
                    found.append((entry.stat(follow_symlinks=False).st_mtime_ns, entry.path))
    return [path for _, path in sorted(found)[-_MAX_ROTATED:]]


def _is_numbered(path: str, log: str) -> bool:
    return path.startswith(log) and _NUMBERED.fullmatch(path, len(log)) is not None


def _line_at(descriptor: int, offset: int, length: int, encoding: str) -> str:
    begin = max(offset - _CONTEXT_BYTES, 0)
    before = os.pread(descriptor, offset - begin, begin).decode(encoding, "replace")
    rest = os.pread(descriptor, length + _CONTEXT_BYTES, offset).decode(encoding, "replace")
    return re.split("[\r\n]", before)[-1] + re.split("[\r\n]", rest)[0]
