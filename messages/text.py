"""Make untrusted text and data bounded and inert."""

import math
import re
from itertools import islice
from typing import Any

MAX_EVIDENCE_CHARACTERS = 16_000
_MAX_DEPTH = 8
_MAX_NUMBER_BITS = 256

_TERMINAL_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
# Characters that reorder or hide text, and surrogates, which JSON cannot carry.
_INVISIBLES = (
    r"\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb"
    r"\ud800-\udfff\U000e0000-\U000e01ef"
)
_UNSAFE = re.compile(f"{_TERMINAL_ESCAPES}|[{_CONTROLS}{_INVISIBLES}]")


def inert(text: str) -> str:
    """Drop everything that a terminal would obey or a reader would not see."""
    return text if text.isascii() and text.isprintable() else _UNSAFE.sub("", text)


def one_line(text: str, limit: int = 500) -> str:
    line = " ".join(inert(text[: limit * 4]).split())
    is_whole = len(line) <= limit and len(text) <= limit * 4
    return line if is_whole else line[: limit - 1] + "…"


def shown(value: object, limit: int = 60) -> str:
    """Any value as a short line, for an error that quotes it."""
    try:
        return one_line(str(value), limit)
    except (RecursionError, ValueError):  # Nested too deeply, or a number of too many digits.
        return "…"


def bounded(data: Any, limit: int = MAX_EVIDENCE_CHARACTERS) -> Any:
    """Copy JSON data, inert and about `limit` characters at most.

    The longest strings and lists give way first, so that a small field such as an exit code
    survives beside a huge log.
    """
    allowance = limit
    while True:
        copy, size = _trim(data, allowance, _MAX_DEPTH)
        if size <= limit or allowance <= 1:
            return copy
        allowance //= 2


def _trim(data: Any, allowance: int, depth: int) -> tuple[Any, int]:
    if isinstance(data, str):
        if len(data) > allowance:
            data = f"{data[: allowance // 2]}…{data[-(allowance // 2 or 1) :]}"
        return inert(data), len(data) + 3
    if isinstance(data, dict | list | tuple) and depth == 0:
        return "…", 4
    if isinstance(data, dict):
        fields: dict[str, Any] = {}
        size = 2
        for key, value in islice(data.items(), max(allowance // 8, 1)):
            name = shown(key, 200)
            copy, used = _trim(value, allowance, depth - 1)
            # A name that only looks like another must not replace its value.
            if name == key or (name not in data and name not in fields):
                fields[name] = copy
            size += used + len(name) + 4
        return fields, size
    if isinstance(data, list | tuple):
        kept = [_trim(item, allowance, depth - 1) for item in data[: max(allowance // 16, 1)]]
        items = [item for item, _ in kept]
        if len(data) > len(kept):
            items.append(f"… {len(data) - len(kept)} more")
        return items, 2 + sum(used for _, used in kept)
    if isinstance(data, int) and data.bit_length() > _MAX_NUMBER_BITS:
        return _trim(shown(data, 200), allowance, depth)
    if data is None or isinstance(data, int) or (isinstance(data, float) and math.isfinite(data)):
        return data, len(str(data)) + 1
    return _trim(str(data), allowance, depth)
