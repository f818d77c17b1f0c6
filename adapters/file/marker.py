"""`exists`: a completion marker."""

import os
import stat
import time
from typing import Any

from wakeon.adapters.contract import Evaluation, Pending, Satisfied, Watch
from wakeon.adapters.file.conditions import Exists, File
from wakeon.adapters.file.probe import Probe, modified_at, state_of, time_to_rest
from wakeon.adapters.paths import FILE_OR_FOLDER, Reach

_KINDS = (*FILE_OR_FOLDER, stat.S_IFSOCK)


class Marker(Probe[Exists]):
    """The cursor identifies a marker that is too old to count, until it has been seen to go."""

    @classmethod
    def prepare(cls, reach: Reach, path: str, condition: Exists) -> Any:
        found = state_of(reach, path, _KINDS)
        if found is None or not condition.fresh:
            return None
        time.sleep(time_to_rest(found))
        return _identity(found)

    def begin(self, watch: Watch[File, Exists]) -> None:
        self._stale = watch.cursor

    def look(self) -> Evaluation:
        found = self.find(self.path, _KINDS)[1]
        if found is None:
            self._stale = self._stale and []
            return Pending(f"{self.name} does not exist", cursor=self._stale)
        if _identity(found) == self._stale:
            return Pending(f"{self.name} has not changed since this wait began")
        return Satisfied(
            f"{self.name} {'was written' if self.condition.fresh else 'exists'}",
            evidence={"path": self.path, "size": found.st_size, "modifiedAt": modified_at(found)},
            version=f"{found.st_ino}-{found.st_mtime_ns}",
        )


def _identity(found: os.stat_result) -> list[int]:
    # Not the change time, which `chmod -R` moves for a marker that is as stale as before.
    return [found.st_ino, found.st_size, found.st_mtime_ns]
