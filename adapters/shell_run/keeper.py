"""Runs one command and records how it ended, whether or not any Host is alive.

It is run as a script, on the standard library alone. Until the exit is recorded it holds the task's
`alive` pipe open: that, and no process id, is how others know that it runs.
"""

import contextlib
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

# From the polite signal to SIGKILL.
STOP_GRACE_SECONDS = 5
# `select` refuses a very long time.
_LONGEST_SLEEP_SECONDS = 86_400
# Enough to empty a pipe in one read.
_PIPE_BYTES = 1 << 20


def keep(
    folder: Path,
    alive: int,
    control: int,
    limit: float | None,
    command: list[str],
    env: dict[str, str],
) -> None:
    news, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    # A pipe and not the log itself, which `echo > /dev/stderr` would empty.
    output, outlet = os.pipe()
    try:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=outlet,
            stderr=outlet,
            process_group=0,
        )
    except OSError as error:
        hint = ". For a line of shell, run sh -c 'LINE'." if " " in command[0] else ""
        problem = f"wakeon: cannot run {command[0]}: {error.strerror}{hint}"
        print(problem, file=sys.stderr, flush=True)
        code = 127 if isinstance(error, FileNotFoundError) else 126
        write_durably(folder / "exit.json", {"status": "failed", "exitCode": code})
        return

    stopped_as = None
    deadline = math.inf if limit is None else time.monotonic() + limit
    while process.poll() is None:
        timeout = min(max(deadline - time.monotonic(), 0), _LONGEST_SLEEP_SECONDS)
        ready = select.select([news, control, output], [], [], timeout)[0]
        if output in ready:
            copy_to_log(output)
        asked = os.read(control, 1)[0] if control in ready else None
        if news in ready and signal.SIGTERM in os.read(news, 512):
            asked = signal.SIGTERM
        if (asked is None and time.monotonic() < deadline) or process.poll() is not None:
            continue
        # The process is not reaped yet, so its id cannot have been reused.
        signal_group(process.pid, signal.SIGKILL if stopped_as else asked or signal.SIGTERM)
        deadline = math.inf if stopped_as else time.monotonic() + STOP_GRACE_SECONDS
        stopped_as = stopped_as or ("cancelled" if asked else "timed_out")

    if stopped_as:
        signal_group(process.pid, signal.SIGKILL)
    if select.select([output], [], [], 0)[0]:
        copy_to_log(output)
    code = process.returncode
    ending = {
        "status": stopped_as or ("completed" if code == 0 else "failed"),
        "exitCode": code if code >= 0 else 128 - code,
        "signal": {each.value: each.name for each in signal.Signals}.get(-code),
        "childrenRunning": not stopped_as and signal_group(process.pid, 0),
        "endedAt": time.time(),
    }
    write_durably(folder / "exit.json", ending)

    # Processes that outlive the command still write.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for descriptor in (alive, control, outlet):
        os.close(descriptor)
    while copy_to_log(output):
        pass


def copy_to_log(output: int) -> bool:
    """False once the last writer has gone. A full disk costs output, and not the command."""
    data = os.read(output, _PIPE_BYTES)
    with contextlib.suppress(OSError):
        os.write(sys.stdout.fileno(), data)
    return bool(data)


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
    _, task_folder, alive_pipe, control_pipe, seconds, *arguments = sys.argv
    # Not inherited, because Python changes the locale in its own environment.
    environment = json.load(sys.stdin)
    # The starter reaps this first process at once, so that it never has a zombie to collect.
    if os.fork() == 0:
        pipes = int(alive_pipe), int(control_pipe)
        keep(Path(task_folder), *pipes, float(seconds) or None, arguments, environment)
    os._exit(0)
