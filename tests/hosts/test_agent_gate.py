"""The installed hook script, the MCP tools and a real daemon, with a stand-in for the client."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from mcp import Client as McpClient
from mcp import StdioServerParameters

from tests.cli.harness import Terminal
from tests.hosts.test_worktree import GIT, make_checkout, shell
from wakeon.hosts.agents.clients import CODEX, DOORBELL, OPENCODE
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.mcp_server import Tools
from wakeon.hosts.agents.setup.rehearsal import StandIn
from wakeon.hosts.agents.setup.wiring import wiring
from wakeon.hosts.daemon.client import Client

LIMITS = "[limits]\nmax_consecutive_wakes = 2\n"


class Session(StandIn):
    def __init__(self, rig, client, workspace):
        ledger = Ledger(rig.home.folder)
        super().__init__(wiring(client, ledger, rig.env), str(workspace))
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


async def test_a_client_that_cannot_be_woken_gets_a_blocking_wait(rig):
    command = ["-P", "-m", "wakeon.cli", "mcp"]
    server = StdioServerParameters(command=sys.executable, args=command, env=rig.env)
    async with McpClient(server) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names[:4] == ["WaitForEvent", "ListWaits", "CancelWait", "AwaitResult"]
        text = (await client.call_tool("WaitForEvent", request("blocking"))).content[0].text
        assert "cannot be woken" in text
        rig.daemon.call("signal", name="blocking")
        result = await client.call_tool("AwaitResult", {"subscriptionId": wait_id(text)})
        assert "Received the signal blocking" in result.content[0].text


def test_doctor_proves_a_round_trip_and_names_each_fix(rig):
    rig.configure("[connections.github]\ntoken_env = 'MINE'")
    report = rig.run("doctor")
    assert report.returncode == 1
    assert "✓ opencode  a tool call came back" in report.stdout
    assert "`opencode --version` fails" in report.stdout
    assert "MINE is not set; export it" in report.stdout


def test_a_persons_own_work_needs_neither_python_nor_the_daemon(terminal, tmp_path, monkeypatch):
    wired = wiring(OPENCODE, Ledger(terminal.home.folder), terminal.env)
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
