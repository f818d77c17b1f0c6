"""A small Host to copy. Its Turns are rows in SQLite, and its model is a `print`.

python embedded_host.py FOLDER COMMAND...   start a command and wait for it
python embedded_host.py FOLDER              carry on after a crash
"""

import asyncio
import sqlite3
import sys
from pathlib import Path

from wakeon import Admitted, Caller, Change, WaitSystem, Wake, render

SESSION = "s1"


class Host:
    def __init__(self, folder: Path) -> None:
        self.news = asyncio.Event()
        self.db = sqlite3.connect(folder / "host.db", isolation_level=None)
        self.db.execute(
            "CREATE TABLE IF NOT EXISTS turns (wake_id TEXT PRIMARY KEY, prompt TEXT, done INT)"
        )

    async def admit(self, wake: Wake) -> Admitted:
        # The primary key is the whole of "exactly once": a repeated offer inserts nothing.
        self.db.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, 0)", (wake.id, render(wake)))
        return Admitted()

    def changed(self, change: Change) -> None:
        self.news.set()

    def run_turns(self) -> None:
        due = self.db.execute("SELECT wake_id, prompt FROM turns WHERE NOT done").fetchall()
        for wake_id, prompt in due:
            print(prompt, flush=True)  # Call your model here.
            self.db.execute("UPDATE turns SET done = 1 WHERE wake_id = ?", (wake_id,))


async def main(folder: Path, command: list[str]) -> None:
    host = Host(folder)
    async with WaitSystem(folder / "waits.db", host=host) as waits:
        if command:
            registered = await waits.run(command, Caller(session_id=SESSION), reason="report back")
            print(f"Waiting for {registered.title}", flush=True)
        while await waits.waiting(SESSION):
            await host.news.wait()
            host.news.clear()
        host.run_turns()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2:]))
