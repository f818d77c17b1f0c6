"""The built-in runner. Each command has a folder, which is all the state there is:

    task.json   who started what
    output.log  standard output and error
    alive       a pipe that is held open until the exit is recorded
    control     a pipe that takes the number of a signal to stop the command with
    exit.json   how it ended

The terminal's `wakeon run` imports this module, so it uses the standard library alone.
"""

import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from wakeon.messages.errors import Unavailable

TAIL_BYTES = 4_000

_REF = re.compile(r"run-[0-9a-f]{16}")
_KEEPER = Path(__file__).with_name("keeper.py")


class Task:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ref = folder.name
        self.log_path = folder / "output.log"

    def request(self, **fields: Any) -> dict[str, Any]:
        """The request that waits for its end."""
        resource, condition = {"taskRef": self.ref}, {"type": "terminal"}
        return {"source": "shell_run", "resource": resource, "condition": condition, **fields}

    def open_alive(self) -> int:
        """A descriptor that becomes readable when the task's keeper is gone."""
        return os.open(self.folder / "alive", os.O_RDONLY | os.O_NONBLOCK)

    def is_alive(self) -> bool:
        descriptor = self.open_alive()
        try:
            os.read(descriptor, 1)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    def join(self) -> None:
        """Block until the command has ended."""
        descriptor = self.open_alive()
        try:
            os.set_blocking(descriptor, True)
            os.read(descriptor, 1)
        finally:
            os.close(descriptor)

    def stop(self, number: int = signal.SIGTERM) -> None:
        """Signal the command's process group, and kill it if that does not end it."""
        with suppress(OSError):  # With no reader, it has ended already.
            descriptor = os.open(self.folder / "control", os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(descriptor, bytes([number]))
            finally:
                os.close(descriptor)

    def record(self) -> dict[str, Any] | None:
        """The fields of a `TaskRecord`, or None if there is no such task."""
        try:
            started = json.loads((self.folder / "task.json").read_bytes())
            # In this order: the exit is recorded before the pipe closes.
            alive = self.is_alive()
        except FileNotFoundError:
            return None
        try:
            ending = json.loads((self.folder / "exit.json").read_bytes())
        except FileNotFoundError:
            if alive:
                return {**started, "status": "running", "logPath": str(self.log_path)}
            ending = {"status": "orphaned"}
        return {**started, **ending, "logPath": str(self.log_path), "outputTail": self._tail()}

    def keep(self) -> None:
        """Count its age from now."""
        with suppress(OSError):
            os.utime(self.folder)

    def _tail(self) -> str:
        try:
            with self.log_path.open("rb") as log:
                log.seek(max(log.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
                return log.read(TAIL_BYTES).decode(errors="replace")
        except FileNotFoundError:
            return ""


class Runner:
    """Starts commands from the calling process, and keeps their records beside a store."""

    def __init__(self, store_path: Path) -> None:
        store_path = store_path.expanduser().resolve()
        self.folder = store_path.with_name(f"{store_path.name}.tasks")

    def find(self, task_ref: str) -> Task | None:
        return Task(self.folder / task_ref) if _REF.fullmatch(task_ref) else None

    @contextmanager
    def launch(
        self,
        command: Sequence[str],
        session_id: str,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        kill_after: float | None = None,
    ) -> Iterator[Task]:
        """Yield a task that counts as running, and start its command when the block ends.

        Register the wait inside the block: a refusal then starts nothing, and a crash leaves an
        orphaned task that wakes its Session, never a command that no one waits for.
        """
        task = Task(self.folder / f"run-{os.urandom(8).hex()}")
        with ExitStack() as opened:
            try:
                with _explained(f"Cannot keep a command's record in {self.folder}"):
                    self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    task.folder.mkdir(mode=0o700)
                    pipes = []
                    for name in ("alive", "control"):
                        os.mkfifo(task.folder / name, 0o600)
                        with (task.folder / name).open("r+b", buffering=0) as pipe:
                            # Above the standard streams, even if this process has closed its own.
                            pipes.append(fcntl.fcntl(pipe, fcntl.F_DUPFD_CLOEXEC, 3))
                        opened.callback(os.close, pipes[-1])
                    log = opened.enter_context(task.log_path.open("ab"))
                    _describe(task, command, session_id)
                yield task
                keeper = [sys.executable, "-I", "-S", str(_KEEPER), str(task.folder)]
                with _explained("Cannot start the command"):
                    subprocess.run(
                        [*keeper, *map(str, pipes), str(kill_after or 0), *command],
                        cwd=cwd,
                        input=json.dumps(dict(os.environ if env is None else env)).encode(),
                        stdout=log,
                        stderr=log,
                        pass_fds=pipes,
                        start_new_session=True,
                        check=True,
                    )
            except Exception:
                shutil.rmtree(task.folder, ignore_errors=True)
                raise

    def prune(self, before: float) -> None:
        for task in self._tasks():
            with suppress(OSError):
                if task.folder.stat().st_mtime < before and not task.is_alive():
                    shutil.rmtree(task.folder)

    def forget_session(self, session_id: str) -> None:
        """Delete the Session's records and logs. Its commands are left to end by themselves."""
        for task in self._tasks():
            with suppress(OSError, ValueError):
                if json.loads((task.folder / "task.json").read_bytes())["sessionId"] == session_id:
                    shutil.rmtree(task.folder)

    def _tasks(self) -> Iterator[Task]:
        return map(Task, self.folder.glob("run-*"))


@contextmanager
def _explained(attempt: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{attempt}: {error.strerror}.") from error


def as_text(command: Sequence[str]) -> str:
    return os.fsencode(shlex.join(command)).decode(errors="replace")[:2_000]


def _describe(task: Task, command: Sequence[str], session_id: str) -> None:
    with (task.folder / "task.json").open("w", encoding="utf-8") as file:
        json.dump({"sessionId": session_id, "command": as_text(command)}, file)
        file.flush()
        os.fsync(file.fileno())
