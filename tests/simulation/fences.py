"""Show that the checks can fail: remove each fence from a copy of the code, and expect red."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import wakeon

ROOT = Path(__file__).parents[2]
SUITES = ["tests/core", "tests/adapters/test_signal.py", "tests/simulation"]
SCHEMA = "persistence/migrations/0001_initial.sql"

# Each is a file, the text that is the fence, and what takes its place.
FENCES = {
    "one wake per subscription": (SCHEMA, ",\n    UNIQUE (subscription_id)", ""),
    "one receipt per event": (SCHEMA, ",\n    UNIQUE (connection_id, provider_event_id)", ""),
    "the revision check": ("persistence/subscriptions.py", "AND revision = ?", "AND ?"),
    "commit before effect": (
        "actors/transitions.py",
        "    if not await runtime.commit(",
        "    if isinstance(effect, Deliver):\n"
        "        await runtime.host.offer([effect.wake])\n"
        "    if not await runtime.commit(",
    ),
    "claim before offer": (
        "actors/delivery.py",
        "await self.commit(wakes.claim, unclaimed)",
        "unclaimed",
    ),
    "the freshness check": ("actors/delivery.py", "if not is_fresh:", "if False:"),
}


def first_failure(change):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(Path(wakeon.__file__).parent, Path(folder, "wakeon"))
        if change is not None:
            name, fence, replacement = change
            source = (copy / name).read_text()
            assert source.count(fence) == 1, f"the fence in {name} has moved"
            (copy / name).write_text(source.replace(fence, replacement))
        tests = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                "-q",
                "-x",
                "--tb=no",
                "-p",
                "no:cacheprovider",
                *SUITES,
            ],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    failures = [line.split()[1] for line in tests.stdout.splitlines() if line.startswith("FAILED")]
    assert tests.returncode == len(failures), tests.stdout
    return failures[0] if failures else None


def main():
    assert first_failure(None) is None, "the suite must pass with every fence in place"
    noticed = 0
    for name, change in FENCES.items():
        failure = first_failure(change)
        print(f"without {name}: {failure or 'NOTHING FAILS'}", flush=True)
        noticed += failure is not None
    print(f"{noticed} passed, {len(FENCES) - noticed} failed")
    sys.exit(noticed < len(FENCES))


if __name__ == "__main__":
    main()
