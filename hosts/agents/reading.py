"""Reading for a Turn that may not run commands, which is the only way Codex has to read a file."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from wakeon.adapters.paths import PathRefused, Reach
from wakeon.messages.errors import RequestRefused
from wakeon.messages.text import inert

MAX_CHARACTERS = 20_000
MAX_LINE_CHARACTERS = 1_000
MAX_READ_BYTES = 200_000_000


def read(reach: Reach, path: str, search: str, line: int) -> str:
    """A folder's names, a file's lines, or the lines under either that contain `search`."""
    try:
        target = Path(reach.resolve(reach.absolute(path)))
        is_folder = stat.S_ISDIR(reach.stat(str(target)).st_mode)
        if is_folder and search:
            rows = _matches(reach, target, search)
        elif is_folder:
            rows = (each.name + "/" * each.is_dir() for each in sorted(target.iterdir()))
        else:
            rows = (f"{n}\t{text}" for n, text in _lines(reach, target) if search in text)
        return _page(rows, line)
    except (OSError, ValueError) as error:
        raise RequestRefused(f"Cannot read {path!r}: {error}") from None


def _page(rows: Iterator[str], first: int) -> str:
    page, size = [], 0
    for number, row in enumerate(islice(rows, first - 1, None), first):
        page.append(inert(row[:MAX_LINE_CHARACTERS]))
        size += len(page[-1]) + 1
        if size > MAX_CHARACTERS:
            page[-1] = f"[There is more: call again with line={number}.]"
            break
    return "\n".join(page) or "[Nothing found.]"


def _lines(reach: Reach, path: Path) -> Iterator[tuple[int, str]]:
    with io.TextIOWrapper(reach.open(str(path)), "utf-8-sig", "replace") as file:
        if os.fstat(file.fileno()).st_size > MAX_READ_BYTES:
            raise PathRefused(f"{path} has more than {MAX_READ_BYTES:,} bytes.")
        for number, text in enumerate(file, 1):
            yield number, text.rstrip("\n")


def _matches(reach: Reach, top: Path, search: str) -> Iterator[str]:
    budget = MAX_READ_BYTES
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "node_modules")
        for path in sorted(Path(folder, name) for name in names if not name.startswith(".")):
            with suppress(OSError, PathRefused):
                if (budget := budget - path.stat().st_size) < 0:
                    yield "[The search stopped here: too much to read. Name a narrower `path`.]"
                    return
                for number, text in _lines(reach, path):
                    if search in text:
                        yield f"{path.relative_to(top)}:{number}\t{text}"
