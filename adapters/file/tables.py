"""Find the header and count the rows of a CSV file, as spreadsheets and people save them."""

import importlib.util
import io
import os
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, islice
from typing import Any, BinaryIO

from wakeon.adapters.file.probe import CHUNK_BYTES, Steps, count

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 128 << 10
_SAMPLE_ROWS = 100
_MAX_LINE = 16 << 20
# Past this, a file that has enough rows and ends with a line break is not read to its end.
_ENOUGH_BYTES = 16 << 20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BREAKS = (b"\n", b"\r", b"\n\0", b"\r\0")
_SHOWN = 8


def _private_csv() -> Any:
    """The standard reader. Its limit on a cell's size is global, and the Host's is left alone."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_MAX_LINE)
    return module


_csv = _private_csv()


@dataclass(frozen=True, slots=True)
class Table:
    problem: str | None
    rows: int = 0
    is_counted_to_end: bool = True


@dataclass(frozen=True, slots=True)
class _Header:
    encoding: str
    delimiter: str
    position: int
    cells: list[str]
    lacking: list[str]


def inspect_table(file: BinaryIO, columns: Sequence[str], min_rows: int) -> Steps[Table]:
    sample = file.read(_SAMPLE_BYTES)
    if sample.startswith(_WORKBOOKS):
        return Table("is a workbook or an archive, not CSV")
    header = _best_header(_whole_lines(sample), columns)
    if header is None:
        return Table("has no header row")
    if header.lacking:
        return Table(f"lacks {_quoted(header.lacking)} (it has {_quoted(header.cells)})")

    size = os.fstat(file.fileno()).st_size
    ends_with_break = os.pread(file.fileno(), 2, max(size - 2, 0)).endswith(_BREAKS)
    file.seek(0)
    text = io.TextIOWrapper(file, header.encoding, errors="replace", newline="")
    lines = _Lines(text)
    rows, pause_at, last = 0, CHUNK_BYTES // 8, header.cells
    try:
        for last in islice(_rows(lines, header.delimiter), header.position + 1, None):
            if lines.has_ended:
                return Table("ends inside a quoted cell")
            rows += bool("".join(last).strip())
            if lines.length >= pause_at:
                if lines.length >= _ENOUGH_BYTES and rows >= min_rows and ends_with_break:
                    return Table(None, rows, is_counted_to_end=False)
                pause_at = lines.length + CHUNK_BYTES // 8
                yield
    except _csv.Error:
        return Table(f"has a cell of over {_MAX_LINE >> 20} MiB, or a quote that is never closed")
    finally:
        text.detach()
    if not ends_with_break and "".join(last).strip() and len(last) < _width(header.cells):
        return Table("ends in the middle of a row")
    if rows < min_rows:
        return Table(f"has {count(rows, 'row')}, and needs {min_rows:,}")
    return Table(None, rows)


class _Lines:
    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text
        self.length = 0
        # The reader asks for a line past the last only while a quote is open, or when it is done.
        self.has_ended = False

    def __iter__(self) -> Iterator[str]:
        for line in iter(partial(self._text.readline, _MAX_LINE), ""):
            self.length += len(line)
            yield line
        self.has_ended = True


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    rows: Iterator[list[str]] = _csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return rows


def _whole_lines(sample: bytes) -> bytes:
    """Cut at a line break and an even length, which splits no character of UTF-8 or UTF-16."""
    breaks = list(islice(re.finditer(rb"[\r\n]", sample), 2 * _SAMPLE_ROWS))
    is_whole = len(sample) < _SAMPLE_BYTES and len(breaks) < 2 * _SAMPLE_ROWS
    return sample if is_whole or not breaks else sample[: breaks[-1].end() & ~1]


def _best_header(sample: bytes, columns: Sequence[str]) -> _Header | None:
    """A few bytes fit many encodings and delimiters, so the wanted columns choose among those."""
    from charset_normalizer import from_bytes

    wanted = {_plain(column): column for column in columns}
    best = None
    for reading in from_bytes(sample, threshold=10):
        text = str(reading).removeprefix("\ufeff")
        for delimiter, position, cells in _possible_headers(text):
            present = set(map(_plain, cells))
            lacking = [column for plain, column in wanted.items() if plain not in present]
            if best is None or len(lacking) < len(best.lacking):
                best = _Header(reading.encoding, delimiter, position, cells, lacking)
            if not lacking:
                return best
    return best


def _possible_headers(text: str) -> Iterator[tuple[str, int, list[str]]]:
    """Rows that stand where a header does. The wanted names in a title or in data are not one."""
    first = text[:8].lower().lstrip('"')
    declared = first[4:5] if first.startswith("sep=") else ""
    tables: dict[str, list[list[str]]] = {}
    for delimiter in declared.strip('\r\n" ') or _DELIMITERS:
        with suppress(_csv.Error):
            lines = io.StringIO(text, newline="")
            tables[delimiter] = list(islice(_rows(lines, delimiter), _SAMPLE_ROWS))
    splits = {each: sum(_width(row) > 1 for row in rows) for each, rows in tables.items()}
    for delimiter in sorted(tables, key=lambda each: -splits[each]):
        if 2 * splits[delimiter] >= max(splits.values()):
            rows = tables[delimiter]
            for position in _header_positions(rows):
                yield delimiter, position, rows[position]


def _is_preamble(row: list[str]) -> bool:
    """A `sep=` line, or a comment such as `# Exported: today`."""
    return bool(row) and re.match(r"sep=|#.*:", row[0], re.IGNORECASE) is not None


def _header_positions(rows: list[list[str]]) -> list[int]:
    """Those wider than every row above, and as wide as most rows below. The likeliest is first."""
    widths = [0 if _is_preamble(row) else _width(row) for row in rows]
    filled = [position for position, width in enumerate(widths) if width]
    positions, widest = [], 0
    for number, position in enumerate(filled):
        # A lone first row with a gap below it may be a title, however wide.
        is_below_title = number == 1 and position > filled[0] + 1
        if widths[position] > widest or is_below_title:
            below = [widths[each] for each in filled[number + 1 :]]
            if widths[position] >= statistics.median_low(below or [0]):
                positions.append(position)
        if not _has_merged_cells(rows[position]):
            widest = max(widest, widths[position])
    return positions


def _has_merged_cells(row: list[str]) -> bool:
    """Whether it is mostly gaps, as headings that span several columns are."""
    cells = list(dropwhile(lambda cell: not cell.strip(), row[: _width(row)]))
    return 2 * sum(not cell.strip() for cell in cells) >= len(cells)


def _width(row: list[str]) -> int:
    """Cells up to the last that holds anything, since spreadsheets pad a title with empty ones."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _quoted(names: Sequence[str]) -> str:
    filled = [name.strip() for name in names if name.strip()]
    shown = ", ".join(f"`{name[:40]}`" for name in filled[:_SHOWN])
    return shown if len(filled) <= _SHOWN else f"{shown} and {len(filled) - _SHOWN} more"
