"""The package as a user gets it: built, and installed away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_run_works_when_installed_from(origin, short_tmp):
    source, venv = short_tmp / "source", short_tmp / "venv"
    run("git", "clone", "--quiet", ROOT, source)
    requirement = f"git+{source.as_uri()}"
    if origin == "wheel":
        run(UV, "build", "--wheel", "--out-dir", short_tmp, source)
        (requirement,) = short_tmp.glob("*.whl")
    run(UV, "venv", "--python", sys.executable, venv)
    run(UV, "pip", "install", "--python", venv / "bin" / "python", requirement)
    shutil.rmtree(source)

    options = {"cwd": short_tmp, "env": {"WAKEON_HOME": short_tmp / "home", "PATH": os.defpath}}
    try:
        assert run(venv / "bin" / "wakeon", "run", "--", "echo", "hello", **options) == "hello\n"
        sources = run(venv / "bin" / "wakeon", "sources", **options)
    finally:
        run(venv / "bin" / "wakeon", "stop", **options)
    assert all(name in sources for name in ("github", "kubernetes", "wakeon[calendar]"))
    (packages,) = venv.glob("lib/*/site-packages")
    assert not (packages / "supervisor").exists()
