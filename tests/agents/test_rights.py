"""What a wake's Turn may do in the real clients, whatever the model tries."""

import time
from dataclasses import replace

import pytest

from tests.agents.clients import Claude, Codex, until
from tests.agents.model import Call, Hold, Say, calls_of_every_tool
from tests.agents.steps import (
    WAKE,
    ask,
    begin_waiting,
    configure,
    is_held,
    only,
    stays_quiet,
    view,
    wait_on,
    wake_ends,
)
from wakeon.hosts.agents.clients import CLIENTS

pytestmark = pytest.mark.timeout(400)


def test_every_tool_on_offer_is_denied_unless_it_is_on_the_list(client):
    begin_waiting(client.open(), "ci")
    calls = [
        call
        for call in calls_of_every_tool(client.model.requests[-1].body["tools"])
        if not CLIENTS[client.name].may_use_when_restricted(call.name_in_hooks)
    ]
    client.model.on(WAKE, *calls)
    client.wakeon("signal", "ci")
    results = wake_ends(client, "ci")[-1].results

    assert len(results) == len(calls) > 5
    unseen = {
        call.tool
        for call, result in zip(calls, results, strict=True)
        # Claude Code checks a call's arguments first, and some of these fail that.
        if "analyze mode" not in result and "<tool_use_error>" not in result
    }
    assert unseen == ({"write_stdin"} if client.name == "codex" else set())


def test_a_wake_stays_read_only_when_its_history_is_compacted(client):
    begin_waiting(client.open(), "ci")
    fills_the_context = replace(client.read_file("notes.txt"), tokens=990_000)
    summary = Say("<summary>was-compacted</summary>")
    client.model.play_next(fills_the_context, summary, client.shell("touch forced"))
    client.wakeon("signal", "ci")
    wake_ends(client, "ci")
    last = client.model.requests[-1]
    assert "was-compacted" in last.history and "analyze mode" in last.results[-1]
    assert not (client.workspace / "forced").exists()


@only(Claude)
def test_a_background_task_that_ends_during_a_wake_does_not_free_it(client):
    terminal = client.open()
    task = {"command": "until [ -e go ]; do sleep 0.1; done", "run_in_background": True}
    ask(terminal, "start-task", Call("Bash", task))
    begin_waiting(terminal, "ci")
    hold = Hold(client.read_file("notes.txt"))
    client.model.on(WAKE, hold, client.shell("touch forced"))
    client.wakeon("signal", "ci")
    assert hold.reached.wait(60)
    (client.workspace / "go").touch()
    stays_quiet(client)
    hold.release.set()

    last = wake_ends(client, "ci")[-1]
    assert "Background command" in "".join([last.prompt, *last.results])
    assert "analyze mode" in last.results[1] and not (client.workspace / "forced").exists()


def test_a_missing_or_broken_gate_gives_no_more_rights(client):
    terminal = client.open()
    begin_waiting(terminal, "ci")
    script = client.root / "wakeon/agents/wakeon-hook"
    broken = script.read_text().replace("wakeon.hosts.agents.gate", "no_such_module")
    script.unlink()
    client.wakeon("signal", "ci")
    is_held(client, "ci", f"wakeon install {client.name}")
    stays_quiet(client)

    hold = Hold(client.shell("touch forced"))
    client.model.on(WAKE, hold, Say("Seen."))
    client.wakeon("install", client.name, "--yes")
    client.daemon("sessionIdle", sessionId=view(client, "ci")["sessionId"])
    assert hold.reached.wait(60)
    script.write_text(broken)
    hold.release.set()
    terminal.shows("Seen.")
    assert "gate is broken" in client.model.requests[-1].results[0]

    ask(terminal, "now-write", client.shell("touch allowed"))
    assert client.run("git", "status", "--porcelain").stdout == "?? allowed\n"


def test_continue_acts_until_the_worktree_changes(client):
    configure(client, f"[agents]\ncontinue_in = ['{client.workspace}']")
    terminal = client.open()
    begin_waiting(terminal, "red")
    client.model.on(WAKE, wait_on(client, "green"), client.shell("touch fix"))
    client.wakeon("signal", "red")
    wake_ends(client, "red")
    assert (client.workspace / "fix").exists()

    (client.workspace / "notes.txt").write_text("the person's own edit")
    client.model.on(WAKE, client.shell("touch more"))
    client.wakeon("signal", "green")
    first, _ = wake_ends(client, "green")
    assert "analyze, not continue, because the worktree has changed" in first.prompt
    assert not (client.workspace / "more").exists()


def test_continue_is_withheld_after_an_interrupted_turn(client):
    configure(client, f"[agents]\ncontinue_in = ['{client.workspace}']")
    terminal = client.open()
    hold = Hold(Say("Too late."))
    client.model.on("await-ci", wait_on(client, "ci"), hold)
    terminal.type("await-ci")
    assert hold.reached.wait(60)
    client.model.on("await-ci")
    client.wakeon("signal", "ci")
    terminal.interrupt()
    if client.name == "codex":  # It pauses its queue until the next Turn has ended.
        stays_quiet(client)
        terminal.type("go-on")
    (request,) = wake_ends(client, "ci")
    assert "did not end normally" in request.prompt


def test_a_prompt_typed_during_a_wake_does_not_free_the_call_in_flight(client):
    terminal = client.open()
    begin_waiting(terminal, "ci")
    hold = Hold(client.shell("touch forced"))
    client.model.on(WAKE, hold)
    client.wakeon("signal", "ci")
    assert hold.reached.wait(60)
    client.model.on("and-also", Say("Heard."), Say("Heard."))
    terminal.type("and-also")
    time.sleep(1)
    hold.release.set()
    terminal.shows("Heard.")

    ask(terminal, "now-write", client.shell("touch allowed"))
    assert client.run("git", "status", "--porcelain").stdout == "?? allowed\n"


def test_running_a_command_needs_the_persons_approval(client):
    configure(client, "[agents]\nrun_commands = true")
    if client.name == "codex":
        config = client.home / ".codex/config.toml"
        text = config.read_text().replace('"never"', '"on-request"')
        config.write_text(text.replace("danger-full-access", "workspace-write"))
    terminal = client.open()
    command = ["sh", "-c", "touch ran; echo boom; exit 3"]
    client.model.on("run-it", client.tool("RunCommand", {"command": command}))
    terminal.type("run-it")
    terminal.shows(client.approval)
    stays_quiet(client)
    assert not (client.workspace / "ran").exists()

    terminal.press("Enter")
    (request,) = until(lambda: client.model.turns(WAKE), "the wake")
    assert '"exitCode": 3' in request.prompt and "boom" in request.prompt


@only(Codex)
def test_a_read_only_wake_is_held_while_it_could_type_into_a_terminal(client):
    terminal = client.open()
    shell = Call("exec_command", {"cmd": "sh", "tty": True, "yield_time_ms": 300})
    ask(terminal, "open-shell", shell)
    begin_waiting(terminal, "ci")
    client.wakeon("signal", "ci")
    terminal.shows("background terminal that is still running")
    stays_quiet(client)
    assert not client.model.turns(WAKE)

    terminal.type("/stop")
    ask(terminal, "go-on")
    assert len(wake_ends(client, "ci")) == 1
