"""A change to one of the user's files, which is shown before it is made."""

import json
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wakeon.hosts.agents.durable import write_durably
from wakeon.hosts.agents.setup.jsonc import Document
from wakeon.messages.errors import BadSettings

_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class Change:
    path: Path
    # From the file's text to its new text. An absent file is empty, and an empty one is removed.
    edit: Callable[[str], str]
    # From its text to its settings. wakeon's own programs have none.
    parse: Callable[[str], Any] | None
    mode: int = 0o600

    def texts(self) -> tuple[str, str]:
        """The file as it is now, and as it would be."""
        with _using(self.path):
            before = _text_of(self.path)
            mark = _BYTE_ORDER_MARK * before.startswith(_BYTE_ORDER_MARK)
            return before, mark + self.edit(before.removeprefix(mark))

    def is_needed(self) -> bool:
        before, after = self.texts()
        return before != after

    def summary(self) -> list[str]:
        """Only the settings that come or go: the lines around them may hold secrets."""
        before, after = self.texts()
        if self.parse is None:
            return [f"{'+' if after else '-'} a script of wakeon's own"]
        with _using(self.path):
            old, new = (self.parse(each.removeprefix(_BYTE_ORDER_MARK)) for each in (before, after))
        return [*_extra("-", "", old, new), *_extra("+", "", new, old)]

    def apply(self) -> None:
        # Read again: the client may have written to the file while the person was deciding.
        before, after = self.texts()
        if after == before:
            return
        target = self.path.resolve()
        try:
            if after.strip() in ("", "{}") and not self.path.is_symlink():
                self.path.unlink()
                return
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else self.mode
            write_durably(target, after.encode(), mode | self.mode & stat.S_IXUSR)
        except OSError as error:
            raise BadSettings(f"Cannot write {self.path}: {error.strerror}.") from None


def own_file(path: Path, text: str, mode: int = 0o600) -> Change:
    return Change(path, lambda _: text, None, mode)


def json_change(path: Path, edit: Callable[[Document], None]) -> Change:
    def edited(text: str) -> str:
        document = Document(text)
        untouched = document.text
        edit(document)
        return text if document.text == untouched else document.text

    return Change(path, edited, lambda text: Document(text).get())


def read_json(path: Path) -> Document:
    with _using(path):
        return Document(_text_of(path))


def _text_of(path: Path) -> str:
    return path.read_bytes().decode() if path.exists() else ""


@contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise BadSettings(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise BadSettings(f"{path} is nested too deeply. It was left as it is.") from None
    except (OSError, ValueError) as error:
        raise BadSettings(f"Cannot use {path}: {error}. It was left as it is.") from None


def _extra(sign: str, name: str, value: Any, other: Any) -> Iterator[str]:
    """A line for each setting that `value` has and `other` has not."""
    if isinstance(value, dict):
        for key, each in value.items():
            counterpart = other.get(key) if isinstance(other, dict) else None
            yield from _extra(sign, f"{name}.{key}".removeprefix("."), each, counterpart)
    elif repr(value) != repr(other):  # NaN is not equal to itself.
        if isinstance(value, list) and isinstance(other, list):
            value = [item for item in value if item not in other]
        if value != []:
            yield f"{sign} {name}: {json.dumps(value, ensure_ascii=False, default=str)}"
