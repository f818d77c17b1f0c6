"""`quiet`: a file, or a folder and all below it, has stopped changing."""

import os
import stat
import time
from contextlib import suppress
from typing import Any

from wakeon.adapters.contract import Evaluation, Pending, Satisfied, Watch
from wakeon.adapters.file.conditions import File, Quiet
from wakeon.adapters.file.probe import Probe, count, signature, state_of, version_of
from wakeon.adapters.file.prompter import GAP_SECONDS
from wakeon.adapters.paths import FILE_OR_FOLDER, MISSING, PathRefused, Reach

MAX_ENTRIES = 200_000
CAVEAT = "This proves that nothing changed for that long, and not that the work is complete."

# A look this much overdue means that the machine slept, and the writer may have slept with it.
_OVERDUE_SECONDS = 3
_TIMER_NOISE_SECONDS = 0.002


class Stillness(Probe[Quiet]):
    """The interval is never stored, so that time when nobody was looking does not count."""

    @classmethod
    def prepare(cls, reach: Reach, path: str, condition: Quiet) -> Any:
        state_of(reach, path, FILE_OR_FOLDER)

    def begin(self, watch: Watch[File, Quiet]) -> None:
        self._since = self._next_look = 0.0

    def look(self) -> Evaluation:
        context, seconds = self.tools.context, self.condition.seconds
        began, before = context.now(), self.version
        self.take_changed()
        real, found = self.find(self.path, FILE_OR_FOLDER)
        if found is None:
            self.version = ""
            return Pending(f"{self.name} does not exist")
        started = time.monotonic()
        try:
            files, size = self._scan(real, found)
        finally:
            # However busy a large folder is, scanning it takes a tenth of the time at most.
            self.prompter.gap = max(GAP_SECONDS, 10 * (time.monotonic() - started))

        now = context.now()
        was_watching = self._since <= began <= self._next_look + _OVERDUE_SECONDS
        if self.version != before or not was_watching:
            self._since = now
        elif began - self._since >= seconds - _TIMER_NOISE_SECONDS:
            facts = {"path": self.path, "quietSeconds": seconds, "files": files, "bytes": size}
            summary = f"{self.name} did not change for {seconds:g} s; it may still be incomplete"
            return Satisfied(summary, evidence=facts | {"note": CAVEAT}, version=self.version)

        left = min(self._since + seconds - now, context.polling.max_seconds)
        self._next_look = now + left
        progress = f"{self.name} has not yet been quiet for {seconds:g} s"
        # Only at the end, because each change in the detail is a commit.
        detail = {"quietSeconds": round(now - self._since, 1)} if self.is_last_look else None
        return Pending(progress, detail, look_within=left)

    def _scan(self, top: str, found: os.stat_result) -> tuple[int, int]:
        """Set the version, and return the number of files and their size."""
        total = hash(signature(found))
        folders = [top] if stat.S_ISDIR(found.st_mode) else []
        files, size = (0, 0) if folders else (1, found.st_size)
        for folder in folders:
            for path, each in self._entries(folder):
                total += hash(signature(each))
                if stat.S_ISDIR(each.st_mode):
                    folders.append(path)
                else:
                    files, size = files + 1, size + each.st_size
            if files + len(folders) > MAX_ENTRIES:
                limit = count(MAX_ENTRIES, "file")
                raise PathRefused(f"{self.name} holds over {limit}. Name a folder inside it.")
        self.keep_following(set(folders))
        self.version = version_of(total)
        return files, size

    def _entries(self, folder: str) -> list[tuple[str, os.stat_result]]:
        """What goes missing meanwhile is left out: its folder's own time shows the change."""
        with suppress(*MISSING):
            if self.find(folder, FILE_OR_FOLDER, inside=True)[0] == folder:
                return self.reach.entries(folder)
        return []
