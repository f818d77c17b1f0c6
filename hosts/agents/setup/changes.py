"""A change to one of the user's files, which is shown before it is made."""

import codecs
import difflib
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wakeon.hosts.agents.ledger import write_durably
from wakeon.messages.errors import BadSettings

# From a file's text to its new text. An absent file is empty, and an empty one is removed.
Edit = Callable[[str], str]


@dataclass(frozen=True)
class Change:
    path: Path
    edit: Edit
    mode: int = 0o600

    def diff(self) -> str:
        """Empty when there is nothing to do. Lines around the change may hold secrets: omitted."""
        before, after = self._texts()
        lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
        return "\n".join([*lines][2:])

    def apply(self) -> None:
        # Read again: the client may have written to the file while the person was deciding.
        before, after = self._texts()
        if after == before:
            return
        if after.strip() in ("", "{}") and not self.path.is_symlink():
            self.path.unlink()
            return
        target = self.path.resolve()
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mode = stat.S_IMODE(target.stat().st_mode) if before else self.mode
            write_durably(target, after.encode(), mode | self.mode & stat.S_IXUSR)
        except OSError as error:
            raise BadSettings(f"Cannot write {self.path}: {error.strerror}.") from None

    def _texts(self) -> tuple[str, str]:
        try:
            content = self.path.read_bytes() if self.path.exists() else b""
            mark = "\ufeff" if content.startswith(codecs.BOM_UTF8) else ""
            before = content.decode("utf-8-sig")
            return mark + before, mark + self.edit(before)
        except UnicodeDecodeError:
            raise BadSettings(f"{self.path} is not UTF-8. Save it as UTF-8.") from None
        except (OSError, ValueError) as error:
            raise BadSettings(f"Cannot use {self.path}: {error}. It was left as it is.") from None
