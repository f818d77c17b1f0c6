import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.cli.harness import Terminal, wait_for_exit
from tests.core.common import on
from wakeon.cli.options import seconds_in


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    """One daemon for the module, in a folder too deep to hold its socket."""
    made = Terminal(tmp_path_factory.mktemp("deep" * 20))
    yield made
    made.close()


def test_run_shows_output_live_in_the_caller_s_folder_and_environment(terminal):
    os.mkfifo(go := terminal.cwd / "go")
    script = "echo $WHO in $PWD; cat go; echo bye >&2; exit 3"
    running = terminal.start("run", "--", "sh", "-c", script, env={"WHO": "me"})
    assert running.stdout.readline() == f"me in {terminal.cwd}\n"
    go.write_text("")
    stdout, stderr = running.communicate()
    assert (running.returncode, stdout) == (1, "bye\n")
    assert "failed with exit code 3" in stderr


def test_with_json_only_the_wake_is_printed(terminal):
    done = terminal.run("run", "--json", "--reason", "why not", "--", "echo", "--json")
    wake = json.loads(done.stdout)
    assert (done.returncode, wake["verdict"], wake["reason"]) == (0, "success", "why not")
    assert wake["evidence"]["outputTail"] == "--json\n"


def test_ctrl_c_stops_the_command_and_the_wait(terminal):
    running = terminal.start("run", "--", "sh", "-c", "echo $$; exec sleep 600")
    command = psutil.Process(int(running.stdout.readline()))
    running.send_signal(signal.SIGINT)
    assert running.wait() == 130
    wait_for_exit(command)
    (view,) = (each for each in terminal.json("list", "--all") if "sleep 600" in each["title"])
    assert view["status"] == "cancelled"


def test_a_timeout_ends_the_wait_and_cancel_kill_ends_the_command(terminal):
    subscription_id = terminal.detach("run", "--timeout", "50ms", "--", "sleep", "601")
    assert terminal.run("attach", subscription_id).returncode == 124
    assert "Its command was stopped" in terminal.run("cancel", "--kill", subscription_id).stdout


def test_detach_steer_and_attach(terminal):
    subscription_id = terminal.detach("wait", "-", input=json.dumps(on("deploy")))
    short = subscription_id[-8:]
    assert terminal.json("pause", short)["status"] == "paused"
    assert terminal.run("signal", "deploy", "--payload", '{"v": "[red]2"}').returncode == 0
    shown = terminal.json("show", short)
    assert (shown["status"], shown["backoffLevel"]) == ("paused", 0)
    assert terminal.run("resume", short).returncode == 0
    attached = terminal.run("attach", short)
    assert (attached.returncode, "[red]2" in attached.stdout) == (0, True)
    assert terminal.run("cancel", short).returncode == 1


def test_a_cancelled_wait_exits_with_3(terminal):
    subscription_id = terminal.detach("on", "never")
    blocked = terminal.start("attach", subscription_id)
    assert blocked.stderr.readline() == "Waiting for signal never: no signal yet\n"
    assert terminal.json("cancel", subscription_id)["cancelled"]
    assert blocked.wait() == 3


def on_a_screen(terminal, *arguments, columns, until):
    screen, device = pty.openpty()
    env = {"COLUMNS": str(columns), "TERM": "xterm"}
    process = terminal.start(*arguments, stdout=device, stderr=device, env=env)
    os.close(device)
    seen = ""
    with suppress(OSError):
        while until not in seen:
            seen += os.read(screen, 65_536).decode(errors="replace")
    process.send_signal(signal.SIGINT)
    process.wait()
    os.close(screen)
    return seen


def test_list_and_status_say_what_is_going_on(terminal):
    with terminal.client() as client:
        caller = {"sessionId": "s1", "host": "absent"}
        held = client.call("register", request=on("held"), caller=caller)["subscriptionId"]
        client.call("signal", name="held")
        client.call("follow", lambda view: None, subscriptionId=held)
    terminal.detach("on", "--timeout", "2h", "later")

    listed = terminal.run("list").stdout
    for fact in ("no signal yet", "on event", "in 2h", "the Host `absent` is not attached"):
        assert fact in listed
    assert "deadline" in on_a_screen(terminal, "list", "--watch", columns=40, until="deadline")
    tree = on_a_screen(terminal, "status", "--watch", columns=80, until="subscriptions")
    assert all(name in tree for name in ("supervisor", "store", "poller:signal", "1 undelivered"))
    assert "undelivered" in terminal.run("show", held).stdout
    assert "taskRef" in terminal.run("sources").stdout


def test_a_terminal_gets_live_progress(terminal):
    seen = on_a_screen(terminal, "on", "live", columns=80, until="left")
    assert "no signal yet" in seen
    assert "\x1b[?25l" not in seen  # A kill would leave the cursor hidden.


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        (["lst"], "", "Did you mean `list`?"),
        (["wait", "-"], '{"source": "signal",}', "line 1 column 2"),
        (["wait", "-"], json.dumps(on(source="signl")), "Did you mean `signal`?"),
        (["on", "x", "--timeout", "soon"], "", "90s, 30m"),
        (["on", "x", "--timeout", "100d"], "", "(90 days)"),
        (["show", "abc"], "", "at least its last 4 characters"),
        (["attach", "ffffffff"], "", "There is no wait `ffffffff`"),
    ],
)
def test_a_mistake_is_named_and_exits_with_2(terminal, arguments, given, message):
    done = terminal.run(*arguments, input=given)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_file_as_windows_saves_it(terminal, encoding):
    (terminal.cwd / "r.json").write_text(json.dumps(on("é"), ensure_ascii=False), encoding)
    assert "signal é" in terminal.run("wait", "--detach", "r.json").stdout


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[("90", 90), ("90s", 90), ("30M", 1_800), ("1h30m", 5_400), (" 2 days ", 172_800)],
        *[("1.5h", 5_400), ("0", None), ("-1s", None), ("1,5h", None), ("3 months", None)],
    ],
)
def test_durations(text, seconds):
    assert seconds_in(text) == seconds


def test_a_shell_completes_commands_and_ids(terminal):
    short = terminal.detach("on", "completed")[-8:]
    program = Path(sys.executable).with_name("wakeon")
    script = f"""
        eval "$({program} completion bash)"
        COMP_WORDS=(wakeon sho); COMP_CWORD=1 _wakeon_completion {program}
        COMP_WORDS=(wakeon show {short[:6]}); COMP_CWORD=2 _wakeon_completion {program}
        echo "${{COMPREPLY[@]}}"
    """
    completed = subprocess.check_output(["bash", "-c", script], env=terminal.env, text=True)
    assert completed.split() == ["show", short]
