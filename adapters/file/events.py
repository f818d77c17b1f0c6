"""watchdog's events for single folders, with a bounded number of threads."""

import errno
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from watchdog.events import EventsLostEvent, FileSystemEvent, FileSystemEventHandler

# Called in watchdog's thread with the name that changed, or None if events may have been lost.
Listener = Callable[[str | None], None]
Unwatch = Callable[[], None]


class Events(Protocol):
    def watch(self, folder: str, listener: Listener, *, writes: bool) -> Unwatch:
        """Report names that come and go and, with `writes`, files that are written to."""

    def close(self) -> None: ...


def open_events() -> Events:
    return InotifyEvents() if sys.platform == "linux" else ObserverEvents()


class InotifyEvents:
    """The layer under watchdog's `Observer`, which takes two threads for any number of folders."""

    def __init__(self) -> None:
        from watchdog.observers.inotify_c import InotifyFD

        self._inotify = InotifyFD()
        self._inotify.start()

    def watch(self, folder: str, listener: Listener, *, writes: bool) -> Unwatch:
        from watchdog.observers.inotify_c import CallbackId, InotifyConstants, Mask

        flags = InotifyConstants
        # No opens or reads, or each look would prompt the next.
        mask = flags.IN_CREATE | flags.IN_DELETE | flags.IN_MOVE | flags.IN_ATTRIB
        mask |= flags.IN_ONLYDIR | flags.IN_DONT_FOLLOW | flags.IN_MASK_ADD
        if writes:
            mask |= flags.IN_MODIFY | flags.IN_CLOSE_WRITE
        callback = _InotifyCallback(listener)
        name = CallbackId(id(callback))
        descriptor = self._inotify.add_callback(os.fsencode(folder), Mask(mask), callback, name)

        def unwatch() -> None:
            with suppress(OSError):
                self._inotify.remove_callbacks([(descriptor, name)])

        if descriptor < 0:  # The one failure that watchdog does not raise.
            unwatch()
            raise PermissionError(errno.EACCES, "no permission to watch")
        return unwatch

    def close(self) -> None:
        self._inotify.stop()
        self._inotify.join()


class _InotifyCallback:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def on_event(self, event: Any) -> None:
        if event.name:
            self._listener(os.fsdecode(event.name))

    def on_watch_deleted(self, wd: int) -> None:
        self._listener(None)

    def on_queue_overflow(self) -> None:
        """`on_events_lost` follows."""

    def on_events_lost(self) -> None:
        self._listener(None)


class ObserverEvents:
    """watchdog's portable `Observer`. It takes a thread for each folder, so it gets few."""

    MAX_FOLDERS = 64

    def __init__(self) -> None:
        from watchdog.observers import Observer

        self._observer = Observer()
        self._observer.start()

    def watch(self, folder: str, listener: Listener, *, writes: bool) -> Unwatch:
        if len(self._observer.emitters) >= self.MAX_FOLDERS:
            raise OSError(errno.ENOSPC, f"this platform watches {self.MAX_FOLDERS} at most")
        watch = self._observer.schedule(_Handler(folder, listener), folder)
        return lambda: self._observer.unschedule(watch)

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()


class _Handler(FileSystemEventHandler):
    def __init__(self, folder: str, listener: Listener) -> None:
        self._folder = folder
        self._listener = listener

    def dispatch(self, event: FileSystemEvent) -> None:
        if event.event_type in ("opened", "closed_no_write"):
            return
        is_gone = event.src_path == self._folder and event.event_type == "deleted"
        if is_gone or isinstance(event, EventsLostEvent):
            self._listener(None)
        for path in (event.src_path, event.dest_path):
            folder, name = os.path.split(os.fsdecode(path))
            if name and folder == self._folder:
                self._listener(name)
