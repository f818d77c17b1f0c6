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
from wakeon.hosts.daemon.home import Home, unusable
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
        self._was_greeted = False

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
            except BaseException:
                # Its answer may yet come, and would be taken for that of the next call.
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
            self._start_daemon()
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
        except BaseException as error:
            # The daemon keeps its old settings, so a later mistake need not end work under way.
            if (
                self._was_greeted
                and isinstance(error, DaemonError)
                and error.code == "bad_settings"
            ):
                return
            self.close()
            raise
        self._was_greeted = True

    def _start_daemon(self) -> None:
        try:
            # Whoever can open this file can lock it, and so keep every daemon from starting.
            lock = os.open(self.home.start_lock, os.O_WRONLY | os.O_CREAT, 0o600)
        except OSError as error:
            raise unusable(self.home.folder, error) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._dial():
                output = _spawn(self.home)
                if not self._dial():
                    raise _failure_in(output)
        finally:
            os.close(lock)

    def _dial(self) -> bool:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(os.fspath(self.home.socket))
        except OSError as error:
            connection.close()
            if isinstance(error, FileNotFoundError | ConnectionError):
                return False
            raise unusable(self.home.socket, error) from None
        self._socket, self._lines = connection, connection.makefile("rb")
        return True

    def _exchange(
        self, method: str, params: Mapping[str, Any], on_progress: Callable[[Any], None] | None
    ) -> Any:
        assert self._socket is not None
        self._calls += 1
        call = {"jsonrpc": "2.0", "id": self._calls, "method": method, "params": params}
        line = _encoded(call)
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


def _encoded(call: Mapping[str, Any]) -> bytes:
    try:
        line = json.dumps(call, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError as error:
        near = ascii(error.object[max(error.start - 40, 0) : error.end])
        raise DaemonError(
            "refused", f"Names and text must be valid UTF-8, unlike {near}."
        ) from None
    except RecursionError:
        raise DaemonError("refused", "The data is nested too deeply.") from None
    except ValueError:
        raise DaemonError("refused", "A number is too large, or is NaN or Infinity.") from None
    if len(line) > MAX_MESSAGE_BYTES:
        raise DaemonError("refused", f"A call has at most {MAX_MESSAGE_BYTES:,} bytes.")
    return line


def _spawn(home: Home) -> str:
    """Start a daemon, and return what it has printed by the time that it listens or ends."""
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
    return started.stdout.strip()


def _failure_in(output: str) -> Exception:
    if not output:
        return ConnectionError()  # It was killed, and the next one may live.
    with suppress(ValueError, TypeError):
        return DaemonError(*json.loads(output.splitlines()[-1]))
    return Unavailable(f"The daemon did not start: {output[-1_000:]}")


def _texts(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that JSON can carry. No credential is among the others."""
    return {
        name: value
        for name, value in environ.items()
        if (name + value.strip()).isprintable() and len(value) < 16_000
    }


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
