"""Turn changes on the way to a path into "look again".

A path can change at any step: a parent is created, renamed or deleted, or a symlink is pointed
elsewhere. So every folder on the way is watched, once however many paths pass through it, in a
tree that mirrors the disk. An event for a name tells whoever is interested at or below it.
"""

import os
import stat
import threading
from collections.abc import Callable, Iterator
from functools import partial

from wakeon.adapters.file.events import Events, Unwatch, open_events

_MAX_SYMLINKS = 40
_MAX_TRACES = 4

# The inode of each folder that one scan has passed through, by its real path. The root is "".
Folders = dict[str, int]


class Interest:
    """The paths that one probe follows, and those of them that events have named."""

    __slots__ = ("changed", "is_closed", "nodes", "prompt")

    def __init__(self, prompt: Callable[[], None]) -> None:
        self.prompt = prompt
        self.changed: set[str] = set()
        self.nodes: dict[str, list[_Node]] = {}
        self.is_closed = False


class _Node:
    __slots__ = ("children", "followers", "inode", "parent", "path", "unwatch", "writes")

    def __init__(self, path: str, parent: "_Node | None") -> None:
        self.path = path
        self.parent = parent
        self.children: dict[str, _Node] = {}
        # For each interest and path that leads here, whether what is inside matters too.
        self.followers: dict[tuple[Interest, str], bool] = {}
        self.unwatch: Unwatch | None = None
        # The folder that the watch is on. None if it may no longer be the one at this path.
        self.inode: int | None = None
        self.writes = False

    def subtree(self) -> Iterator["_Node"]:
        nodes = [self]
        while nodes:
            node = nodes.pop()
            nodes += node.children.values()
            yield node


class Watcher:
    """Safe in any thread. Only `notes` may be called on the event loop."""

    def __init__(self, max_watches: int) -> None:
        self._max_watches = max_watches
        self._lock = threading.Lock()
        self._root = _Node("", None)
        self._events: Events | None = None
        self._watches = 0
        self._unwatched: dict[_Node, str] = {}
        self._is_closed = False

    def follow(self, interest: Interest, path: str, folders: Folders, *, inside: bool) -> str:
        """Watch the way to a path, and return where it leads."""
        for _ in range(_MAX_TRACES):
            stops = _trace(path, folders)
            with self._lock:
                if not self._cover(interest, path, stops, folders, inside):
                    break
        return stops[-1] or "/"

    def take_changed(self, interest: Interest) -> set[str]:
        with self._lock:
            changed, interest.changed = interest.changed, set()
        return changed

    def forget(self, interest: Interest, path: str) -> None:
        with self._lock:
            self._leave(interest, path, interest.nodes.pop(path, []))

    def release(self, interest: Interest) -> None:
        with self._lock:
            interest.is_closed = True
        for path in list(interest.nodes):
            self.forget(interest, path)

    def notes(self) -> list[str]:
        notes = [f"{self._watches:,} folders watched"]
        if causes := list(self._unwatched.values()):
            notes.append(f"polling only for {len(causes):,} folders: {causes[-1]}")
        return notes

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._events is not None:
            self._events.close()

    def _cover(
        self, interest: Interest, path: str, stops: list[str], folders: Folders, inside: bool
    ) -> bool:
        """True if anything is newly watched, since it may have changed just before."""
        if interest.is_closed or self._is_closed:
            return False
        is_new, nodes = False, []
        for stop in stops:
            node, names = self._root, stop.split("/")[1:]
            for depth, name in enumerate(names, 1):
                is_new |= self._arm(node, folders, writes=depth == len(names))
                if name not in node.children:
                    node.children[name] = _Node(f"{node.path}/{name}", node)
                node = node.children[name]
            if inside:
                is_new |= self._arm(node, folders, writes=True)
            node.followers[interest, path] = inside
            nodes.append(node)
        before, interest.nodes[path] = interest.nodes.get(path, []), nodes
        self._leave(interest, path, [node for node in before if node not in nodes])
        return is_new or nodes != before

    def _arm(self, node: _Node, folders: Folders, *, writes: bool) -> bool:
        inode = folders.get(node.path)
        if inode is None or (node.inode == inode and node.writes >= writes):
            return False
        if node.unwatch is not None:
            self._disarm(node)
            self._tell(node)  # Whatever happens between the two watches is lost.
        node.writes |= writes
        try:
            if self._watches >= self._max_watches:
                raise OSError(0, f"`max_watches` is {self._max_watches:,}")
            self._events = self._events or open_events()
            listener = partial(self._on_event, node)
            node.unwatch = self._events.watch(node.path or "/", listener, writes=node.writes)
        except OSError as error:
            self._unwatched[node] = error.strerror or type(error).__name__
            return False
        self._unwatched.pop(node, None)
        self._watches += 1
        node.inode = inode
        return True

    def _disarm(self, node: _Node) -> None:
        self._unwatched.pop(node, None)
        if node.unwatch is not None and not self._is_closed:
            node.unwatch()
            node.unwatch = node.inode = None
            self._watches -= 1

    def _leave(self, interest: Interest, path: str, nodes: list[_Node]) -> None:
        for node in dict.fromkeys(nodes):
            del node.followers[interest, path]
            while not (node.followers or node.children):
                self._disarm(node)
                if node.parent is None:
                    break
                del node.parent.children[node.path.rpartition("/")[2]]
                node = node.parent

    def _on_event(self, folder: _Node, name: str | None) -> None:
        node = folder if name is None else folder.children.get(name)
        if node is None and not folder.followers:
            return
        with self._lock:
            for (interest, path), inside in folder.followers.items():
                if inside:
                    _mark(interest, path)
            if node is not None:
                for each in node.subtree():
                    each.inode = None
                self._tell(node)

    def _tell(self, top: _Node) -> None:
        for node in top.subtree():
            for interest, path in node.followers:
                _mark(interest, path)


def _mark(interest: Interest, path: str) -> None:
    interest.changed.add(path)
    interest.prompt()


def _trace(path: str, folders: Folders) -> list[str]:
    """Each symlink on the way to a path and, last, where it leads."""
    folders.setdefault("", 0)
    links: list[str] = []
    real, names = "", path.split("/")[::-1]
    while names:
        name = names.pop()
        if name in ("", "."):
            continue
        above, real = real, real.rpartition("/")[0] if name == ".." else f"{real}/{name}"
        if real in folders:
            continue
        try:
            found = os.lstat(real)
        except OSError:
            continue
        if stat.S_ISDIR(found.st_mode):
            folders[real] = found.st_ino
        elif stat.S_ISLNK(found.st_mode):
            if len(links) == _MAX_SYMLINKS:
                break
            try:
                target = os.readlink(real)  # noqa: PTH115
            except OSError:
                target = name  # It was replaced just now, so take this step again.
            links.append(real)
            names += reversed(target.split("/"))
            real = "" if target.startswith("/") else above
    return [*links, real]
