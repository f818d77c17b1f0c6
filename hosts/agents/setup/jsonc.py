"""Edits JSON, with or without comments, and leaves every other character as it was."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Keys = tuple[str | int, ...]

_BLANK = re.compile(r"(?:[\s\ufeff]+|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
_SCALARS = json.JSONDecoder()


@dataclass
class _Node:
    start: int
    end: int
    value: Any
    entries: dict[str | int, "_Entry"] = field(default_factory=dict)


@dataclass
class _Entry:
    start: int
    node: _Node
    comma: int | None


def _skip(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _parse(text: str, start: int) -> _Node:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closer is None:
        value, end = _SCALARS.raw_decode(text, start)
        return _Node(start, end, value)
    entries: dict[str | int, _Entry] = {}
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        entry_start = position
        key: str | int = len(entries)
        if closer == "}":
            if not text.startswith('"', position):
                raise json.JSONDecodeError("Expecting a name in double quotes", text, position)
            key, end = _SCALARS.raw_decode(text, position)
            position = _skip(text, end)
            if not text.startswith(":", position):
                raise json.JSONDecodeError("Expecting ':'", text, position)
            position = _skip(text, position + 1)
        node = _parse(text, position)
        position = _skip(text, node.end)
        comma = position if text.startswith(",", position) else None
        entries[key] = _Entry(entry_start, node, comma)
        if comma is not None:
            position = _skip(text, comma + 1)
        elif not text.startswith(closer, position):
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, position)
    values = {key: entry.node.value for key, entry in entries.items()}
    return _Node(start, position + 1, values if closer == "}" else [*values.values()], entries)


class Document:
    """A JSON object's text. Methods raise ValueError when it has another shape than they need."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        if _skip(text, 0) == len(text):
            text += "{}" + self._newline
        indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
        self._indent = indented[1] if indented else "  "
        self._load(text)

    def get(self, *keys: str | int) -> Any:
        nodes = list(self._walk(keys))
        return nodes[-1].value if len(nodes) > len(keys) else None

    def set(self, keys: Keys, value: Any) -> None:
        nodes = list(self._walk(keys))
        node = nodes[-1]
        if missing := keys[len(nodes) - 1 :]:
            for key in reversed(missing[1:]):
                value = {key: value}
            self._insert(node, f"{json.dumps(missing[0])}: ", value)
        elif node.value != value:
            rendered = self._render(value, self._margin(node.start))
            self._load(self.text[: node.start] + rendered + self.text[node.end :])

    def items(self, *keys: str | int) -> list[Any]:
        items = self.get(*keys)
        if not isinstance(items, list | None):
            raise ValueError(f"{_dotted(keys)} should be a list")
        return items or []

    def add(self, keys: Keys, item: Any) -> None:
        """Appends to a list, unless the item is in it."""
        if item in self.items(*keys):
            return
        if self.get(*keys) is None:
            self.set(keys, [item])
        else:
            self._insert(list(self._walk(keys))[-1], "", item)

    def discard(self, keys: Keys, item: Any) -> None:
        if item in (items := self.items(*keys)):
            self.remove((*keys, items.index(item)))

    def remove(self, keys: Keys) -> None:
        """Removes an entry, and with it each container that holds nothing else."""
        nodes = list(self._walk(keys))
        if len(nodes) <= len(keys):
            return
        parent, text = nodes[-2], self.text
        entry = parent.entries[keys[-1]]
        start, end = len(text[: entry.start].rstrip()), entry.node.end
        if entry.comma is not None:
            end = entry.comma + 1
        if text[end:].lstrip(" \t")[:1] not in "\r\n]}":
            start = entry.start  # The rest of the line must not join a comment above it.
        text = text[:start] + text[end:]
        entries = [*parent.entries.values()]
        if len(entries) > 1 and entry.comma is None:
            comma = entries[-2].comma or 0
            text = text[:comma] + text[comma + 1 :]
        inside = slice(parent.start + 1, parent.end - 1 - (len(self.text) - len(text)))
        emptied = not text[inside].strip()
        self._load(text[: inside.start] + text[inside.stop :] if emptied else text)
        if emptied and len(keys) > 1:
            self.remove(keys[:-1])

    def _load(self, text: str) -> None:
        root = _parse(text, _skip(text, 0))
        if _skip(text, root.end) < len(text):
            raise json.JSONDecodeError("Extra data", text, _skip(text, root.end))
        if not isinstance(root.value, dict):
            raise ValueError("the file should hold a JSON object")
        self.text, self._root = text, root

    def _walk(self, keys: Keys) -> Iterator[_Node]:
        """The root, and then the node of each key for as long as they exist."""
        node = self._root
        yield node
        for depth, key in enumerate(keys):
            if isinstance(key, str) and not isinstance(node.value, dict):
                raise ValueError(f"{_dotted(keys[:depth])} should be an object")
            if key not in node.entries:
                return
            node = node.entries[key].node
            yield node

    def _insert(self, parent: _Node, name: str, value: Any) -> None:
        text = self.text
        last = next(reversed(parent.entries.values()), None)
        end = len(text[: parent.end - 1].rstrip())
        outer = self._margin(parent.start)
        if last and "\n" not in text[parent.start : parent.end]:
            added = " " + name + json.dumps(value, ensure_ascii=False)
        else:
            margin = self._margin(last.start) if last else outer + self._indent
            added = self._newline + margin + name + self._render(value, margin)
            if "\n" not in text[parent.start : parent.end]:
                added += self._newline + outer
        if last and last.comma is None:
            text = f"{text[: last.node.end]},{text[last.node.end : end]}{added}{text[end:]}"
        else:
            text = text[:end] + added + ("," if last else "") + text[end:]
        self._load(text)

    def _margin(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _render(self, value: Any, margin: str) -> str:
        rendered = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return rendered.replace("\n", self._newline + margin)


def _dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))
