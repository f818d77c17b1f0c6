"""A blocking client of the daemon, on the standard library alone so that it starts quickly."""

import fcntl
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

from wakeon import __version__
from wakeon.hosts.daemon.home import Home
from wakeon.messages.errors import Unavailable, WakeonError

PROTOCOL = 1
MAX_MESSAGE_BYTES = 1_000_000

_ATTEMPTS = 8
_ANSWER_SECONDS = 150


class DaemonError(WakeonError):
    """The daemon answered with an error. `code` is that of the error on its side."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class NotRunning(Unavailable):
    """No daemon listens, and this client was told not to start one."""


class Client:
    """Connects on first use, starting the daemon if need be, and again if the daemon dies.

    A call may therefore arrive twice, so give registrations and signals a `key`.
    """

    def __init__(
        self,
        home: Home | None = None,
        *,
        start: bool = True,
        environ: Mapping[str, str] | None = None,
        timeout: float = _ANSWER_SECONDS,
    ) -> None:
        self.home = home or Home()
        self._start = start
        self._environ = environ
        self._timeout = timeout
        self._socket: socket.socket | None = None
        self._calls = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(
        self, method: str, on_progress: Callable[[Any], None] | None = None, **params: Any
    ) -> Any:
        """With `on_progress`, the call may block for any time, and outlives any daemon."""
        failures = 0
        while True:
            began = time.monotonic()
            try:
                if self._socket is None:
                    self._connect(greet=method != "stop")
                return self._exchange(method, params, on_progress)
            except (ConnectionError, DaemonError) as error:
                is_passing = isinstance(error, ConnectionError) or error.code == "closing"
                if not is_passing:
                    raise
                self.close()
            except TimeoutError:
                self.close()
                raise Unavailable(f"The daemon does not answer. See {self.home.log}.") from None
            except KeyboardInterrupt:
                self.close()
                raise
            failures = 1 if time.monotonic() - began > 1 and on_progress else failures + 1
            if failures >= (_ATTEMPTS * 8 if on_progress else _ATTEMPTS):
                raise Unavailable(f"The daemon keeps dropping the connection. See {self.home.log}.")
            time.sleep(min(0.01 * 2**failures, 1))

    def close(self) -> None:
        if self._socket is not None:
            self._lines.close()
            self._socket.close()
            self._socket = None

    def _connect(self, *, greet: bool) -> None:
        self.home.prepare()
        if not self._dial():
            if not self._start:
                raise NotRunning("The daemon is not running.")
            with self.home.start_lock.open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not self._dial():
                    _spawn(self.home)
                    if not self._dial():
                        raise ConnectionError
        if not greet:
            return
        try:
            hello = self._exchange("hello", {"environ": _texts(self._environ or {})}, None)
            if self._start and _numbers(hello["version"]) < _numbers(__version__):
                # Stopping cancels nothing, so an upgrade takes over by itself.
                self._exchange("stop", {}, None)
                raise ConnectionError
            if hello["protocol"] != PROTOCOL:
                raise Unavailable(
                    f"The daemon is wakeon {hello['version']}, which {__version__} cannot talk "
                    "to. Upgrade this installation."
                )
        except BaseException:
            self.close()
            raise

    def _dial(self) -> bool:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(os.fspath(self.home.socket))
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return False
        self._socket, self._lines = connection, connection.makefile("rb")
        return True

    def _exchange(
        self, method: str, params: Mapping[str, Any], on_progress: Callable[[Any], None] | None
    ) -> Any:
        assert self._socket is not None
        self._calls += 1
        call = {"jsonrpc": "2.0", "id": self._calls, "method": method, "params": params}
        line = json.dumps(call).encode()
        if len(line) > MAX_MESSAGE_BYTES:
            raise DaemonError("refused", f"A call has at most {MAX_MESSAGE_BYTES:,} bytes.")
        self._socket.settimeout(None if on_progress else self._timeout)
        self._socket.sendall(line + b"\n")
        while (line := self._lines.readline()).endswith(b"\n"):
            message = json.loads(line)
            if message.get("method") == "progress" and on_progress:
                on_progress(message["params"])
            elif "error" in message:
                raise DaemonError(message["error"]["data"], message["error"]["message"])
            elif "result" in message:
                return message["result"]
        raise ConnectionError


def _spawn(home: Home) -> None:
    """Start a daemon, and return when it listens. Until then, its output is its complaint."""
    import subprocess

    started = subprocess.run(
        [sys.executable, "-P", "-m", "wakeon.hosts.daemon"],
        env=os.environ | ({} if home.is_default else {"WAKEON_HOME": os.fspath(home.folder)}),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        text=True,
        errors="replace",
    )
    if complaint := started.stdout.strip():
        with suppress(ValueError):
            raise DaemonError(*json.loads(complaint.splitlines()[-1]))
        raise Unavailable(f"The daemon did not start: {complaint[-1_000:]}")


def _texts(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that JSON can carry. No credential is among the others."""
    return {
        name: value
        for name, value in environ.items()
        if (name + value).isprintable() and len(value) < 16_000
    }


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
