"""`make storm`, `make soak` and `make fuzz` at a small size, and proof that they can fail."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.proof.soak import Soak, still_growing
from tests.proof.storm.audit import audit
from tests.proof.storm.journal import Journal
from tests.proof.storm.plan import Plan
from wakeon.messages.settings import DAY


def run(module, options):
    command = [sys.executable, "-m", f"tests.proof.{module}", *options.split()]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("victim", ["host", "daemon"])
def test_a_small_storm_loses_and_doubles_nothing(victim):
    counts = json.loads(run("storm", f"{victim} --rounds 1 --kills 4 --waits 120"))
    assert (counts["faults"], counts["kills"]) == ({"lost": 0, "doubled": 0}, 4)
    assert counts["Turns"] + counts.get("cancelled in time", 0) == 120


@pytest.mark.parametrize(
    ("tampering", "fault"),
    [
        ("SELECT 1", None),
        ("DELETE FROM turns", "lost"),
        ("INSERT INTO turns SELECT * FROM turns", "doubled"),
        ("UPDATE waits SET cancelled = 1", "woken after a cancel"),
        ("UPDATE turns SET was_caused = 0", "wrong result"),
        ("UPDATE turns SET wake = replace(wake, 's0', 's1')", "misdirected"),
    ],
)
def test_the_audit_notices(tmp_path, tampering, fault):
    plan = Plan(tmp_path, seed=1, size=1, sources=("signal",), github_url="")
    wake = {"sessionId": "s0", "subscriptionId": "a", "outcome": "satisfied"}
    with closing(Journal(plan)) as journal:
        journal.db.execute("INSERT INTO waits (number, subscription_id) VALUES (0, 'a')")
        turn = json.dumps(wake | {"evidence": {"payload": 0}})
        journal.db.execute("INSERT INTO turns VALUES (0, 'wake_a', '', 1, ?)", (turn,))
        journal.db.execute(tampering)
        _, faults = audit(plan, journal)
    assert [each.partition(":")[0] for each in faults] == ([fault] if fault else [])


@pytest.mark.parametrize(("retention", "grows"), [(600, False), (DAY, True)])
async def test_a_small_soak_levels_off_once_rows_are_pruned(short_tmp, retention, grows):
    settings = {"limits": {"retention_seconds": retention}}
    soak = Soak(short_tmp, batch=30, batches=12, days=0.1, settings=settings)
    growing = still_growing([sample async for sample in soak.samples()])
    # The rest need a long run, and a process that does nothing else.
    assert {*growing} & {"descriptors", "watches", "log bytes"} == set()
    assert ("command logs" in growing) == grows


def test_a_short_fuzz_run_finds_nothing():
    assert run("fuzz", "--inputs 60").count(" 0 failures") == 9
