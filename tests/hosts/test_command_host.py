import json
import sys
import time

import pytest

from wakeon import Caller, WaitSystem
from wakeon.hosts.agents.settings import covers
from wakeon.hosts.command import CommandHost, CommandSettings
from wakeon.hosts.daemon.config import parse_config
from wakeon.messages.errors import BadSettings

GO = {"source": "signal", "resource": {"name": "go"}, "condition": {"type": "received"}}


async def offer(tmp_path, command, *, times=1, **settings):
    """Each wait's view once its wake has been offered to the command."""
    host = CommandHost(CommandSettings(command=command, **settings))
    caller = Caller(session_id="s 1", workspace=str(tmp_path))
    views = []
    async with WaitSystem(tmp_path / "waits.db", host=host) as waits:
        for _ in range(times):
            wait = (await waits.register(GO, caller)).subscription_id
            await waits.signal("go", "$(touch pwned) {session}")
            while not (view := await waits.show(wait)).held and view.delivery != "admitted":
                pass
            views.append(view)
    return views


async def test_the_wake_is_on_standard_input_and_never_in_an_argument(tmp_path):
    script = "import sys; open('got', 'w').write(repr(sys.argv[1:]) + '\\n' + sys.stdin.read())"
    command = [sys.executable, "-IS", "-c", script, "--resume={session}", "$HOME"]
    (view,) = await offer(tmp_path, command, stdin="json")
    arguments, wake = (tmp_path / "got").read_text().splitlines()
    assert view.delivery == "admitted"
    assert arguments == "['--resume=s 1', '$HOME']"
    assert json.loads(wake)["evidence"]["payload"] == "$(touch pwned) {session}"


@pytest.mark.parametrize(
    ("command", "delivery", "cause"),
    [
        (["sh", "-c", "exit 3"], "uncertain", "exited with 3"),
        (["sh", "-c", "exit 75"], "pending", "tried again"),
        (["no-such-program"], "pending", "could not start"),
    ],
)
async def test_only_an_offer_that_surely_started_nothing_is_repeated(
    tmp_path, command, delivery, cause
):
    (view,) = await offer(tmp_path, command)
    assert view.delivery == delivery and cause in view.held


async def test_a_long_command_has_taken_its_wake_and_holds_the_next(tmp_path):
    lingers = ["sh", "-c", "while [ ! -e done ] && [ -e waits.db ]; do sleep 0.05; done"]
    first, second = await offer(tmp_path, lingers, times=2, settle_seconds=0.05)
    (tmp_path / "done").touch()
    assert first.delivery == "admitted" and "still running" in second.held


@pytest.mark.parametrize(
    ("toml", "advice"),
    [
        ('[hosts.x]\ncommand = "notify-send hi"', "list of arguments"),
        ('[hosts.agents]\ncommand = ["x"]', "choose another"),
        ('[agents]\ncontinue_in = ["src/app"]', "whole path"),
        ('[agents]\ncontinue_in = ["~nobody-at-all/app"]', "whole path"),
        ('[agents]\ncontinue = ["/app"]', "continue_in"),
    ],
)
def test_a_mistake_in_the_settings_says_what_would_work(tmp_path, toml, advice):
    with pytest.raises(BadSettings, match=advice):
        parse_config(toml.encode(), tmp_path / "config.toml")


def test_one_workspace_needs_no_list(tmp_path):
    config = parse_config(b'[agents]\ncontinue_in = "/src/app"', tmp_path / "config.toml")
    assert covers(config.agents.continue_in, "/src/app/docs")
    assert not covers(config.agents.continue_in, "/src/apple")


def test_a_daemon_killed_mid_offer_leaves_it_uncertain_until_a_person_redelivers(terminal):
    script = "cat >> got; [ -e killed ] || { touch killed; kill -9 $PPID; }"
    terminal.configure(f"[hosts.mine]\ncommand = {json.dumps(['sh', '-c', script])}")
    flags = ("-", "--wake", "mine", "--session", "s1")
    wait = terminal.detach("wait", *flags, input=json.dumps(GO))
    terminal.run("signal", "go")

    def offers_once(delivery):
        while terminal.json("show", wait)["delivery"] != delivery:
            time.sleep(0.05)
        return (terminal.cwd / "got").read_text().count("A wait of yours has ended")

    assert offers_once("uncertain") == 1
    assert terminal.run("redeliver", wait).returncode == 0
    assert offers_once("admitted") == 2
    assert "It has: mine" in terminal.run("wait", "-", "--wake=mien", input=json.dumps(GO)).stderr
