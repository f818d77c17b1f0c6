"""What one hook costs a coding agent: `make bench-hooks`. No daemon runs, and none may start."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from wakeon.hosts.agents.clients import CLAUDE
from wakeon.hosts.agents.ledger import Ledger, new_record
from wakeon.hosts.agents.setup import wiring_for
from wakeon.hosts.agents.setup.rehearsal import StandIn
from wakeon.hosts.daemon.home import Home

RUNS = 101


def report(case: str, session: StandIn, hook: str, **fields: object) -> None:
    command = [session.wired.ledger.script, "claude", hook]
    event, times = session.event(**fields), []
    for _ in range(RUNS):
        began = time.perf_counter()
        subprocess.run(command, input=event, env=session.wired.environment, check=True)
        times.append((time.perf_counter() - began) * 1000)
    percentiles = statistics.quantiles(times, n=100)
    print(f"| {case} | {percentiles[49]:.1f} ms | {percentiles[94]:.1f} ms |")


def main(folder: str) -> None:
    ledger = Ledger(Path(folder))
    environment = {"HOME": folder, "WAKEON_HOME": folder, "PATH": os.defpath}
    wired = wiring_for(CLAUDE, ledger, environment)
    wired.script(wanted=True).apply()
    session = StandIn(wired, folder)
    call = {"tool_name": "Write", "tool_input": "x" * 1_000}

    print("| Hook | Median | 95th percentile |\n|---|---|---|")
    report("No wait: a prompt", session, "UserPromptSubmit", prompt="Hello")
    report("No wait: a tool call", session, "PreToolUse", **call)
    for _ in range(100):
        ledger.mark("watched", StandIn(wired, folder).id)
    report("No wait, but 100 other Sessions have one", session, "PreToolUse", **call)
    large = call | {"tool_input": "x" * 100_000}
    report("The same, for a call of 100 KB", session, "PreToolUse", **large)
    with ledger.edit(session.name, new_record("claude", session.id, folder)) as record:
        record["waiting"] = True
        ledger.mark("watched", session.id)
    report("A wait, and a dead daemon: a prompt", session, "UserPromptSubmit", prompt="Hello")
    report("A wait, and a dead daemon: a tool call", session, "PreToolUse", **call)
    assert not Home(folder).store.exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
