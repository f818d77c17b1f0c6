"""`manifest`: every file that a list declares is there, with its size and checksum."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from wakeon.adapters.contract import Pending, Watch
from wakeon.adapters.file.checklist import Check, Checklist, has_rested
from wakeon.adapters.file.conditions import File, Manifest
from wakeon.adapters.file.manifest_formats import MAX_BYTES, Listed, Unreadable, read_manifest
from wakeon.adapters.file.probe import CHUNK_BYTES, Signature, Steps, count, signature
from wakeon.adapters.paths import FILE, FILE_OR_FOLDER, MISSING, Reach


@dataclass(frozen=True, slots=True)
class Checksum:
    size: int | None
    question: str | None  # the algorithm
    digest: str | None

    @property
    def proves_complete(self) -> bool:
        return self.digest is not None

    def glance(self, size: int) -> str | None:
        if self.size is None or size == self.size:
            return None
        return f"has {count(size, 'byte')}, not {self.size:,}"

    def read(self, file: BinaryIO) -> Steps[str]:
        digest = hashlib.new(self.question or "", usedforsecurity=False)
        while len(chunk := file.read(CHUNK_BYTES)) == CHUNK_BYTES:
            digest.update(chunk)
            yield
        digest.update(chunk)
        return digest.hexdigest()

    def judge(self, answer: str) -> str | None:
        return None if answer == self.digest else f"does not match its {self.question} checksum"

    def facts(self, answer: str | None) -> dict[str, Any]:
        return {self.question: answer} if self.question else {}


class ManifestProbe(Checklist[Manifest]):
    @classmethod
    def prepare(cls, reach: Reach, path: str, condition: Manifest) -> Any:
        """Refuse at once a list that plainly points elsewhere. Each look checks every path."""
        with suppress(*MISSING, Unreadable), reach.open(path) as file:
            for each in read_manifest(file.read(MAX_BYTES + 1)):
                if each.name.startswith("/") or ".." in each.name:
                    reach.resolve(str(Path(path).parent / each.name))

    def begin(self, watch: Watch[File, Manifest]) -> None:
        super().begin(watch)
        self._read_as: Signature | None = None
        self._flaw: str | None = None
        # `out/out`, which would show that names such as `out/a` start at the manifest after all.
        self._rival: str | None = None

    def declare(self) -> Pending | None:
        real, found = self.find(self.path, FILE)
        if found is None:
            return Pending(f"{self.name} does not exist")
        is_current = signature(found) == self._read_as and not self._has_rival()
        if not is_current and not self._load(real, found):
            self.prompter.soon()
            return Pending(f"{self.name} is still being written")
        return None if self._flaw is None else Pending(self._flaw)

    def summary(self) -> str:
        total = len(self.entries)
        return f"{count(total, 'file')} in {self.name} {'is' if total == 1 else 'are'} ready"

    def _load(self, real: str, found: os.stat_result) -> bool:
        """False if the manifest will not hold still."""
        if not has_rested(found):
            return False
        try:
            with self.reach.open(self.path) as file:
                data = file.read(MAX_BYTES + 1)
                if signature(os.fstat(file.fileno())) != signature(found):
                    return False
        except MISSING:
            return False
        self._flaw = self._adopt(data)
        self.weight += hash(signature(found)) - (hash(self._read_as) if self._read_as else 0)
        self._read_as, self.vouching = signature(found), {real: self.name}
        return True

    def _adopt(self, data: bytes) -> str | None:
        """Expect the files that are listed, or say why this list will not do."""
        try:
            files = self._locate(read_manifest(data))
        except Unreadable as flaw:
            return f"{self.name} is not a complete manifest: {flaw}"
        self.expect(files)
        self.keep_following({*files, self._rival})
        if not files:
            return f"{self.name} lists no files"
        if len(files) < (needed := self.condition.min_files):
            return f"{self.name} lists {count(len(files), 'file')}, and needs {needed:,}"
        return None

    def _locate(self, listed: list[Listed]) -> dict[str, tuple[str, Check]]:
        base = self._base(listed)
        files: dict[str, tuple[str, Check]] = {}
        for each in listed:
            path, check = str(base / each.name), Checksum(each.size, each.algorithm, each.digest)
            if files.setdefault(path, (each.name, check))[1] != check:
                raise Unreadable(f"it lists {each.name} twice, with different checksums or sizes")
        # `sha256sum * > SUMS` lists the manifest too, with a checksum that can never be right.
        files.pop(self.path, None)
        return files

    def _base(self, listed: list[Listed]) -> Path:
        """Names start at the manifest's folder, unless all of them lead into it from above.

        That is what `sha256sum out/* > out/SUMS` writes. Only checksums make the guess safe.
        """
        folder, self._rival = Path(self.path).parent, None
        if listed and all(each.digest for each in listed):
            for above in folder.parents:
                way_in = folder.relative_to(above)
                if all(Path(each.name).is_relative_to(way_in) for each in listed):
                    self._rival = str(folder / way_in)
                    if not self._has_rival():
                        return above
                    self._rival = None
        return folder

    def _has_rival(self) -> bool:
        return self._rival is not None and self.find(self._rival, FILE_OR_FOLDER)[1] is not None
