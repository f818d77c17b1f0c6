"""Runs one command and records how it ended, whether or not any Host is alive.

It is run as a script, on the standard library alone. For as long as it lives it holds the task's
`alive` pipe open: that, and no process id, is how others know that it runs.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

# From the polite signal to SIGKILL.
STOP_GRACE_SECONDS = 5


def keep(
    folder: Path, control: int, limit: float | None, command: list[str], env: dict[str, str]
) -> None:
    news, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    try:
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"wakeon: cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        code = 127 if isinstance(error, FileNotFoundError) else 126
        write_durably(folder / "exit.json", {"status": "failed", "exitCode": code})
        return

    stopped_as = None
    deadline = None if limit is None else time.monotonic() + limit
    while process.poll() is None:
        timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
        ready = select.select([news, control], [], [], timeout)[0]
        asked = os.read(control, 1)[0] if control in ready else None
        if news in ready and signal.SIGTERM in os.read(news, 512):
            asked = signal.SIGTERM
        if (ready and asked is None) or process.poll() is not None:
            continue
        # The process is not reaped yet, so its id cannot have been reused.
        signal_group(process.pid, signal.SIGKILL if stopped_as else asked or signal.SIGTERM)
        deadline = None if stopped_as else time.monotonic() + STOP_GRACE_SECONDS
        stopped_as = stopped_as or ("cancelled" if asked else "timed_out")

    if stopped_as:
        signal_group(process.pid, signal.SIGKILL)
    code = process.returncode
    ending = {
        "status": stopped_as or ("completed" if code == 0 else "failed"),
        "exitCode": code if code >= 0 else 128 - code,
        "signal": {each.value: each.name for each in signal.Signals}.get(-code),
        "childrenRunning": not stopped_as and signal_group(process.pid, 0),
        "endedAt": time.time(),
    }
    write_durably(folder / "exit.json", ending)


def signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def write_durably(path: Path, data: object) -> None:
    """Readers see all of it or nothing. A full disk is waited out: an exit is told only once."""
    draft = path.with_suffix(".draft")
    while path.parent.exists():
        with contextlib.suppress(OSError):
            with draft.open("w", encoding="utf-8") as file:
                json.dump(data, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            return
        time.sleep(1)


if __name__ == "__main__":
    _, task_folder, alive, control_pipe, seconds, *arguments = sys.argv
    # Not inherited, because Python changes the locale in its own environment.
    environment = json.load(sys.stdin)
    # The starter reaps this first process at once, so that it never has a zombie to collect.
    if os.fork() == 0:
        keep(Path(task_folder), int(control_pipe), float(seconds) or None, arguments, environment)
        os.close(int(alive))
    os._exit(0)
