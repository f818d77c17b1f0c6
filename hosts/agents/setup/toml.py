"""Edits TOML and keeps its comments and layout.

tomlkit counts a comment as part of the table above it, so adding or deleting a table through it
would part comments from their subject, or delete them. Whole tables come and go as lines.
"""

import json
import re
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit

Keys = tuple[str, ...]


def merge(text: str, keys: Keys, values: dict[str, Any]) -> str:
    """Sets these values in a table, or deletes those that are None, and keeps all others."""
    is_new = _find(tomllib.loads(text), keys) is None
    for key in reversed(keys):
        values = {key: values}
    if is_new:
        newline = "\r\n" if "\r\n" in text else "\n"
        appended = (
            text + newline * bool(text) + tomlkit.dumps(_pruned(values)).replace("\n", newline)
        )
        with suppress(tomllib.TOMLDecodeError):  # The table above it is written inline.
            tomllib.loads(appended)
            return appended
    document = tomlkit.parse(text)
    _merge(document, values, "the file")
    return tomlkit.dumps(document)


def _merge(table: Any, values: dict[str, Any], name: str) -> None:
    if not isinstance(table, MutableMapping):
        raise ValueError(f"{name} should be a table")
    for key, value in values.items():
        present = table.get(key)
        if present is not None and isinstance(value, dict):
            _merge(present, value, key)
        elif isinstance(present, list) and key != "args":
            present.extend([item for item in value if item not in present])
        elif (wanted := _pruned(value)) in (None, {}):
            table.pop(key, None)
        elif present != wanted:
            table[key] = wanted


def remove(text: str, keys: Keys) -> str:
    if _find(tomllib.loads(text), keys) is None:
        return text
    document = tomlkit.parse(text)
    del _find(document, keys[:-1])[keys[-1]]
    structural = tomlkit.dumps(document)
    with suppress(tomllib.TOMLDecodeError):
        by_line = _without_tables(text, keys)
        if _pruned(tomllib.loads(by_line)) == _pruned(tomllib.loads(structural)):
            return by_line
    return structural


def rename(text: str, keys: Keys, old: str, new: str) -> str:
    """Renames a quoted key, in place of any that has the new name."""
    quoted = (json.dumps(name, ensure_ascii=False) for name in (old, new))
    return remove(text, (*keys, new)).replace(next(quoted), next(quoted))


def _without_tables(text: str, keys: Keys) -> str:
    kept: list[str] = []
    is_ours = False
    for line in text.splitlines(keepends=True):
        if re.match(r"\s*\[", line):
            is_ours = _find(tomllib.loads(line), keys) is not None
            if is_ours and kept and kept[-1].isspace():
                kept.pop()
        if not is_ours or line.isspace() or line.lstrip().startswith("#"):
            kept.append(line)
    return "".join(kept)


def _find(table: Any, keys: Keys) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, MutableMapping) else None
    return table


def _pruned(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: kept for key, each in value.items() if (kept := _pruned(each)) not in (None, {})}
