"""Kill a Host while it waits on a real command, restart it twice, and count its follow-ups."""

import sqlite3
import subprocess
import sys
import tempfile
import textwrap
from contextlib import closing
from pathlib import Path

HOST = [sys.executable, str(Path(__file__).with_name("embedded_host.py"))]
COMMAND = ["sh", "-c", "sleep 2; echo 1 test failed; exit 3"]


def show(output: str) -> None:
    print(textwrap.indent(output.strip() or "(nothing to do)", "   | "), flush=True)


def main(folder: str) -> None:
    print("1. A Host starts a command, and its Session waits.")
    with subprocess.Popen([*HOST, folder, *COMMAND], stdout=subprocess.PIPE, text=True) as host:
        show(host.stdout.readline())
        host.kill()
    print(f"2. The Host is killed with SIGKILL (status {host.returncode}). The command runs on.")
    for step in ("3. The Host starts again, and is woken.", "4. It starts once more."):
        print(step, flush=True)
        show(subprocess.check_output([*HOST, folder], text=True))
    with closing(sqlite3.connect(Path(folder, "host.db"))) as db:
        (turns,) = db.execute("SELECT count(*) FROM turns").fetchone()
    print(f"Follow-up Turns: {turns}")
    sys.exit(turns != 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
