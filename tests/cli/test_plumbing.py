"""The exit code and the output stay right, whatever the command is plugged into."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.harness import Terminal


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    made = Terminal(tmp_path_factory.mktemp("plumbing"))
    yield made
    made.close()


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def shell(terminal, script):
    script = script.replace("wakeon", f"{sys.executable} -P -m wakeon.cli")
    return subprocess.run(
        ["sh", "-c", script], env=terminal.env, cwd=terminal.cwd, text=True, capture_output=True
    )


def test_a_command_that_writes_to_dev_stderr_keeps_its_earlier_output(terminal):
    wake = terminal.json("run", "--", "sh", "-c", "echo one; echo two > /dev/stderr")
    assert wake["evidence"]["outputTail"] == "one\ntwo\n"


def test_a_process_that_outlives_the_command_still_has_its_log(terminal):
    for name in ("go", "done"):
        os.mkfifo(terminal.cwd / name)
    wake = terminal.json("run", "--", "sh", "-c", "(cat go; echo $? > done) &")
    (terminal.cwd / "go").write_text("late")
    assert (terminal.cwd / "done").read_text() == "0\n"
    assert terminal.run("attach", wake["subscriptionId"]).stdout == "late"


@pytest.mark.parametrize("closing", ["<&-", "<&- >&- 2>&-"])
def test_closed_standard_streams(terminal, closing):
    assert shell(terminal, f"wakeon run -- sleep 0.2 {closing}").returncode == 0


def test_run_gives_the_result_though_its_reader_has_left(terminal, closed_pipe):
    assert terminal.run("run", "--", "echo", "hi", stdout=closed_pipe).returncode == 0


def test_a_reader_that_left_is_never_a_failed_verdict(terminal, closed_pipe):
    assert terminal.run("list", stdout=closed_pipe).returncode == 141


def test_a_wait_goes_on_though_no_one_reads_its_progress(terminal, closed_pipe):
    assert terminal.start("on", "x", "--timeout", "0.3", stderr=closed_pipe).wait(15) == 124


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_result_that_cannot_be_written_is_not_a_failed_verdict(terminal):
    done = shell(terminal, "wakeon run --json -- true > /dev/full")
    assert (done.returncode, done.stderr) == (4, "Error: No space left on device.\n")


def test_a_terminal_that_is_not_utf_8(terminal):
    short = terminal.detach("on", "latin")
    terminal.run("signal", "latin")
    assert terminal.run("attach", short, env={"PYTHONIOENCODING": "latin-1"}).returncode == 0


def test_a_far_time_limit_is_no_limit(terminal):
    assert terminal.run("run", "--kill-after", "99999999999d", "--", "sleep", "0.1").returncode == 0


def test_ctrl_c_leaves_though_the_reader_is_stuck(terminal):
    running = terminal.start("run", "--", "sh", "-c", "seq 200000; exec sleep 600")
    running.stdout.readline()
    running.send_signal(signal.SIGINT)
    assert running.wait(15) == 130


def test_ctrl_c_cancels_though_the_config_has_a_mistake_by_then(terminal):
    blocked = terminal.start("on", "edited")
    blocked.stderr.readline()
    terminal.configure("[poling]")
    blocked.send_signal(signal.SIGINT)
    code = blocked.wait()
    terminal.configure("")
    assert code == 130
    assert "signal edited" not in terminal.run("list").stdout


def test_the_result_starts_a_line_of_its_own(terminal):
    assert shell(terminal, "wakeon run -- printf abc 2>&1").stdout.startswith("abc\n✓")
    assert terminal.run("run", "--", "printf", "abc").stdout == "abc"


def test_a_shell_line_in_one_argument_is_told_what_would_work(terminal):
    assert "sh -c" in terminal.run("run", "true && true").stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_command_outlives_its_terminal(terminal, number):
    os.mkfifo(go := terminal.cwd / f"go{number}")
    running = terminal.start("run", "--", "sh", "-c", f"echo started; cat {go.name}")
    running.stdout.readline()
    running.send_signal(number)
    assert running.wait() == -number
    (view,) = (each for each in terminal.json("list") if go.name in each["title"])
    go.write_text("done")
    attached = terminal.run("attach", view["subscriptionId"])
    assert (attached.returncode, attached.stdout) == (0, "started\ndone")


def test_a_blocked_run_outlives_a_reload_and_a_killed_daemon(terminal):
    os.mkfifo(go := terminal.cwd / "resume")
    running = terminal.start("run", "--", "sh", "-c", "echo started; cat resume")
    running.stdout.readline()
    terminal.configure("[polling]\nbase_seconds = 4")
    terminal.json("status")
    terminal.kill_daemon()
    go.write_text("done")
    assert (running.stdout.read(), running.wait()) == ("done", 0)
