"""The installed hook script, the MCP tools and a real daemon, with a stand-in for the client."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.cli.harness import Terminal
from tests.hosts.test_worktree import GIT, make_checkout, shell
from wakeon.hosts.agents.bell import Bell
from wakeon.hosts.agents.clients import CODEX, DOORBELL, OPENCODE
from wakeon.hosts.agents.host import AgentHost
from wakeon.hosts.agents.ledger import Ledger, new_record
from wakeon.hosts.agents.mcp_server import Tools
from wakeon.hosts.agents.settings import AgentSettings
from wakeon.hosts.agents.setup import wiring_for
from wakeon.hosts.agents.setup.rehearsal import StandIn
from wakeon.hosts.daemon.client import Client

LIMITS = "[limits]\nmax_consecutive_wakes = 2\n"


class Session(StandIn):
    def __init__(self, rig, client, workspace):
        ledger = Ledger(rig.home.folder)
        super().__init__(wiring_for(client, ledger, rig.env), str(workspace))
        self.daemon, self.tools = rig.daemon, Tools(client.name, None, None)

    @property
    def record(self):
        return self.wired.ledger.read(self.name)

    def event(self, **fields):
        return super().event(pid=os.getpid(), **fields)

    def call(self, tool, **arguments):
        return self.tools.call(tool, *self.vouch(tool, arguments))[0]

    def wait(self):
        return self.call("WaitForEvent", **request(self.id))

    def fall_due(self):
        self.daemon.call("signal", name=self.id)
        for view in self.daemon.call("waiting", sessionId=self.name):
            self.daemon.call("follow", subscriptionId=view["subscriptionId"])

    def wake(self):
        """What the model is told in the Turn that the doorbell starts."""
        self.fall_due()
        return self.prompt(DOORBELL)["hookSpecificOutput"]["additionalContext"]


def request(name):
    return {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}


def wait_id(text):
    return re.search(r"Waiting, as (\w+)", text)[1]


@pytest.fixture(scope="module")
def rig():
    with tempfile.TemporaryDirectory(prefix="wk") as folder, pytest.MonkeyPatch.context() as patch:
        rig = Terminal(Path(folder))
        # No client of this machine's may be found, let alone run.
        rig.env["PATH"] = str(programs := Path(folder, "bin"))
        programs.mkdir()
        for name in ("cat", "env", "git", "ps", "sh", "touch"):
            (programs / name).symlink_to(shutil.which(name))
        rig.configure(LIMITS)
        patch.setenv("WAKEON_HOME", rig.env["WAKEON_HOME"])
        patch.setattr("wakeon.hosts.agents.mcp_server.Client", lambda *_, **__: rig.connect())
        rig.connect = lambda: Client(rig.home, start=False)
        rig.run("install", "opencode", "--yes")
        with rig.client() as rig.daemon:
            yield rig
        rig.close()


@pytest.fixture
def session(rig, tmp_path):
    return Session(rig, OPENCODE, tmp_path)


@pytest.fixture
def granted(rig, session, tmp_path):
    make_checkout(tmp_path)
    rig.configure(f"{LIMITS}[agents]\ncontinue_in = ['{tmp_path}']")
    return session


def test_wakes_due_together_are_admitted_once_in_one_read_only_turn(session):
    session.wait()
    session.wait()
    session.hook("Stop")
    assert session.wake().count("A wait of yours has ended") == 2
    assert session.may_use("read")
    assert not session.may_use("bash") and not session.may_use("wakeon_CancelWait")
    assert session.record["wake_turns"][session.turn]["ended"] is None
    session.hook("Stop")
    assert session.record["wake_turns"][session.turn]["ended"]

    assert session.prompt(DOORBELL)["decision"] == "block"
    assert session.prompt("my own words") == {} and session.may_use("bash")


def test_a_listener_rings_only_once_the_turn_has_ended(rig, session):
    session.wait()
    session.fall_due()
    assert session.hook("UserPromptSubmit", prompt=DOORBELL)["reason"].endswith("this Turn.")
    script = [session.wired.ledger.script, "opencode", "listen"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(script, env=rig.env, **pipes) as listener:
        listener.stdin.write(session.event())
        listener.stdin.close()
        while not session.record["listener"]:
            time.sleep(0.01)
        with pytest.raises(subprocess.TimeoutExpired):
            listener.wait(0.3)
        session.hook("Stop")
        assert (listener.wait(20), listener.stderr.read().decode().strip()) == (2, DOORBELL)


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ("true", None),
        ("echo two > src/a", "the worktree has changed"),
        ("git switch -c other", "the branch is not"),
        (f"{GIT} commit --allow-empty -m more", "the revision is not"),
        ("echo '[agents]' > $WAKEON_HOME/config.toml", "no longer granted"),
    ],
)
def test_continue_needs_everything_to_be_as_it_was_left(granted, tmp_path, change, objection):
    granted.wait()
    shell(tmp_path, "echo later-in-the-same-turn > src/b")
    granted.hook("Stop")
    shell(tmp_path, change)
    assert (objection or "Carry on") in granted.wake()
    assert granted.may_use("bash") == (objection is None)


def test_a_second_report_of_the_turns_end_does_not_adopt_the_persons_changes(granted, tmp_path):
    granted.wait()
    granted.hook("Stop")
    shell(tmp_path, "echo mine > src/a")
    granted.hook("Stop")
    assert "the worktree has changed" in granted.wake()


def test_continue_says_why_it_is_withheld_beside_a_read_only_wake(rig, granted, tmp_path):
    granted.wait()
    rig.configure(LIMITS)
    granted.wait()
    rig.configure(f"{LIMITS}[agents]\ncontinue_in = ['{tmp_path}']")
    granted.hook("Stop")
    assert "shares the Turn with a read-only wake" in granted.wake()
    assert not granted.may_use("bash")


def test_continue_is_withheld_from_a_result_that_no_longer_holds(rig, granted, tmp_path):
    shell(tmp_path, "echo /done >> .git/info/exclude; touch done")
    marker = {"source": "file", "resource": {"path": "done"}, "condition": {"type": "exists"}}
    wait = wait_id(granted.call("WaitForEvent", **marker))
    rig.daemon.call("follow", subscriptionId=wait)
    granted.hook("Stop")
    (tmp_path / "done").unlink()
    assert "because the result may be out of date" in granted.wake()
    assert not granted.may_use("bash")


def test_a_read_only_turn_cannot_wait_its_way_to_more_and_the_cap_ends_a_loop(granted):
    granted.wait()
    assert "did not end normally" in granted.wake()
    granted.wait()
    granted.hook("Stop")
    assert "read-only" in granted.wake()
    assert "no word from a person" in granted.wait()
    granted.prompt("<task-notification>not a person</task-notification>")
    assert "no word from a person" in granted.wait()
    granted.prompt("go on")
    assert "You will be woken" in granted.wait()


def test_a_result_that_was_read_does_not_wake_and_is_the_sessions_alone(rig, session, tmp_path):
    wait = wait_id(session.wait())
    other = Session(rig, OPENCODE, tmp_path)
    assert "There is no wait" in other.call("CancelWait", subscriptionId=wait)
    assert "Not yet" in session.call("AwaitResult", subscriptionId=wait, seconds=0)
    session.fall_due()
    assert "Received the signal" in session.call("AwaitResult", subscriptionId=wait)
    assert session.prompt(DOORBELL)["decision"] == "block"


def test_no_argument_can_name_a_session(session):
    arguments, meta = session.vouch("WaitForEvent", request("x") | {"sessionId": "other"})
    assert session.tools.call("WaitForEvent", dict(arguments), meta)[1] is True
    del arguments["sessionId"]
    assert "cannot be woken" in session.tools.call("WaitForEvent", arguments, meta)[0]


def test_running_a_command_is_off_until_the_user_turns_it_on(rig, session, tmp_path):
    assert "is off" in session.call("RunCommand", command=["touch", "ran"])
    rig.configure(f"{LIMITS}[agents]\nrun_commands = true")
    assert "RunCommand" in [tool.name for tool in session.tools.definitions()]
    session.call("RunCommand", command=["sh", "-c", "echo boom; exit 3"])
    assert '"exitCode": 3' in session.wake()
    assert not session.may_use("wakeon_RunCommand") and not (tmp_path / "ran").exists()


def test_codex_reads_only_its_workspace_and_only_in_a_read_only_turn(rig, tmp_path):
    (make_checkout(tmp_path) / "out").symlink_to(rig.home.config)
    session = Session(rig, CODEX, tmp_path)
    assert "only for a read-only Turn" in session.call("ReadWorkspace")
    session.wired.ledger.mark("restricted", session.turn)
    assert session.call("ReadWorkspace", path="src/a") == "1\tone"
    assert session.call("ReadWorkspace", search="one") == "src/a:1\tone"
    assert "outside the workspace" in session.call("ReadWorkspace", path="out")


def test_a_result_that_is_read_while_an_offer_is_in_doubt_does_not_wake(rig, session):
    wait = wait_id(session.wait())
    session.fall_due()
    rig.daemon.call("stop")
    with closing(sqlite3.connect(rig.home.store)) as store, store:  # As a kill would leave it.
        store.execute("UPDATE wakes SET delivery='claimed' WHERE subscription_id=?", [wait])
    rig.run("status")
    assert "Received the signal" in session.call("AwaitResult", subscriptionId=wait)
    session.hook("Stop")
    assert session.prompt(DOORBELL)["decision"] == "block"


def test_a_result_wakes_if_the_turn_that_blocked_for_it_is_gone(session):
    call = session.vouch("AwaitResult", {"subscriptionId": wait_id(session.wait())})
    session.hook("StopFailure")
    session.fall_due()
    session.tools.call("AwaitResult", *call)
    assert "Received the signal" in session.wake()


def test_a_prompt_during_a_wake_does_not_hide_its_calls_from_the_gate(session):
    session.wait()
    session.hook("Stop")
    session.wake()
    session.wired.ledger.update(session.name, waiting=False)  # As a restarted daemon would.
    session.hook("UserPromptSubmit", prompt="and also", turn_id="typed")
    assert not session.may_use("bash")
    session.hook("Stop")
    session.prompt("my own words")
    assert not session.wired.ledger.is_marked("watched", session.id)


def test_a_doorbell_in_an_unknown_wrapping_is_still_no_prompt_of_a_persons(session):
    session.wait()
    session.fall_due()
    assert session.prompt(f"What does {DOORBELL} mean?") == {} and session.may_use("bash")
    session.wired.ledger.update(session.name, doorbell="sending")
    assert "hookSpecificOutput" in session.prompt(f"<new-tag>{DOORBELL}</new-tag>")
    assert not session.may_use("bash")


def test_a_subagent_cannot_take_the_sessions_wake(session):
    session.wait()
    session.fall_due()
    session.hook("PreToolUse", tool_name="wakeon_ListWaits", tool_use_id="sub", agent_id="a1")
    assert session.tools.call("ListWaits", {"_ticket": "sub"}, {})[0] == "You have no waits."
    session.hook("Stop")
    assert "Received the signal" in session.wake()


async def test_a_closed_session_with_no_wait_costs_other_sessions_nothing(tmp_path):
    host = AgentHost(ledger := Ledger(tmp_path), AgentSettings, {})
    for name, process in ("open", os.getpid()), ("closed", None):
        with ledger.edit(f"opencode-{name}", new_record("opencode", name, "/")) as record:
            record["process"] = process
            ledger.mark("watched", name)
    await host.tidy()
    assert ledger.is_marked("watched", "open") and not ledger.is_marked("watched", "closed")


def test_a_listener_renews_itself_only_through_a_working_gate(session):
    session.wait()
    session.hook("Stop")

    def exit_code():
        listen = [session.wired.ledger.script, "opencode", "listen", "0"]
        environment = session.wired.environment | {"XDG_CONFIG_HOME": settings}
        return subprocess.run(listen, input=session.event(), env=environment).returncode

    settings = str(session.wired.folder.parent)
    assert exit_code() == 2
    settings = session.workspace  # It has no plugin.
    assert exit_code() == 0


def test_codex_is_rung_again_unless_the_doorbell_is_known_to_be_queued(tmp_path, monkeypatch):
    ledger, rings = Ledger(tmp_path), []
    with ledger.edit("codex-s", new_record("codex", "s", str(tmp_path))):
        pass

    def ring(*_):
        rings.append("rung")
        if len(rings) == 1:
            raise SystemExit  # The daemon dies here.
        return True

    monkeypatch.setattr(CODEX, "is_open", lambda record: True)
    monkeypatch.setattr("wakeon.hosts.agents.bell.gate_problem", lambda *_: None)
    monkeypatch.setattr("wakeon.hosts.agents.codex.ring", ring)
    for _ in range(3):
        with suppress(SystemExit):
            Bell(ledger, AgentSettings, {}).ring(ledger.read("codex-s"))
    assert len(rings) == 2


def test_doctor_proves_a_round_trip_and_names_each_fix(rig):
    rig.configure("[connections.github]\ntoken_env = 'MINE'")
    report = rig.run("doctor")
    assert report.returncode == 1
    assert "✓ opencode  a tool call came back" in report.stdout
    assert "`opencode --version` fails" in report.stdout
    assert "MINE is not set; export it" in report.stdout


def test_a_persons_own_work_needs_neither_python_nor_the_daemon(terminal, tmp_path, monkeypatch):
    wired = wiring_for(OPENCODE, Ledger(terminal.home.folder), terminal.env)
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    wired.script(wanted=True).apply()
    session = StandIn(wired, str(tmp_path))
    assert session.prompt("my own words") == {} and session.may_use("bash")

    def exit_code(hook, **fields):
        with pytest.raises(subprocess.CalledProcessError) as failure:
            session.hook(hook, **fields)
        return failure.value.returncode

    # Only 2 blocks, and only what a wake started is blocked.
    wired.ledger.mark("watched", session.id)
    assert exit_code("UserPromptSubmit", prompt="my own words") == 1
    assert exit_code("PreToolUse", tool_name="bash") == 1
    assert exit_code("UserPromptSubmit", prompt=DOORBELL) == 2
    wired.ledger.mark("restricted", session.turn)
    assert exit_code("PreToolUse", tool_name="bash") == 2
    assert exit_code("Stop") == exit_code("listen") == 1
    assert not terminal.home.socket.exists()
