"""`csv`: a declared set of files has the required columns and rows."""

import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from wakeon.adapters.contract import Pending, RequestRefused, Watch
from wakeon.adapters.file.checklist import Checklist
from wakeon.adapters.file.conditions import Csv, File
from wakeon.adapters.file.probe import Steps, state_of
from wakeon.adapters.file.tables import Table, inspect_table
from wakeon.adapters.paths import FILE, FILE_OR_FOLDER, Reach


@dataclass(frozen=True, slots=True)
class Shape:
    columns: tuple[str, ...]
    min_rows: int
    proves_complete = False

    @property
    def question(self) -> "Shape":
        return self

    def glance(self, size: int) -> str | None:
        return None if size else "is empty"

    def read(self, file: BinaryIO) -> Steps[Table]:
        return inspect_table(file, self.columns, self.min_rows)

    def judge(self, answer: Table) -> str | None:
        return answer.problem

    def facts(self, answer: Table) -> dict[str, Any]:
        return {"rows" if answer.is_counted_to_end else "rowsAtLeast": answer.rows}


class Dataset(Checklist[Csv]):
    @classmethod
    def prepare(cls, reach: Reach, path: str, condition: Csv) -> Any:
        found = state_of(reach, path, FILE_OR_FOLDER)
        if found is not None and stat.S_ISDIR(found.st_mode) != bool(condition.files):
            raise RequestRefused(
                f"{path} is a file. Leave `files` out, or give their folder as the path."
                if condition.files
                else f"{path} is a folder. Name the files that must be in it with `files`."
            )
        for name in condition.files or ():
            state_of(reach, reach.absolute(str(Path(path, name))), FILE)

    def begin(self, watch: Watch[File, Csv]) -> None:
        super().begin(watch)
        shape = Shape(self.condition.columns, self.condition.min_rows)
        files = {str(Path(self.path, name)): name for name in self.condition.files or ()}
        self.expect(
            {path: (name, shape) for path, name in (files or {self.path: self.name}).items()}
        )

    def declare(self) -> Pending | None:
        return None

    def summary(self) -> str:
        total, rows = len(self.entries), self.condition.min_rows
        files = f"All {total:,} files in {self.name} have"
        if total == 1:
            files = f"{next(iter(self.entries.values())).name} has"
        return f"{files} the required columns{' and rows' if rows else ''}"
