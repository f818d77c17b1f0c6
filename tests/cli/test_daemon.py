import asyncio
import json
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.cli.harness import wait_for_exit
from tests.core.common import on
from wakeon import Unavailable
from wakeon.hosts.daemon import client as client_module
from wakeon.hosts.daemon.client import Client
from wakeon.hosts.daemon.server import Daemon
from wakeon.testing import Faults


class Wire:
    """A client in another language: it knows nothing but docs/protocol.md."""

    def __init__(self, terminal):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(terminal.json("status")["socket"])
        self._lines = self._socket.makefile("rw", buffering=1)

    def send(self, message):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self._lines, flush=True)

    def receive(self):
        return json.loads(self._lines.readline())

    def call(self, method, **params):
        self.send({"id": 1, "method": method, "params": params})
        return self.receive()

    def close(self):
        self._lines.close()
        self._socket.close()


def test_ten_racing_clients_get_one_daemon_on_an_owner_only_socket(terminal):
    def pid(_):
        with Client(terminal.home) as client:
            return client.call("status")["pid"]

    with ThreadPoolExecutor(10) as pool:
        assert len(set(pool.map(pid, range(10)))) == 1
    assert stat.S_IMODE(terminal.home.socket.stat().st_mode) & 0o077 == 0
    second = terminal.run("serve")
    assert (second.returncode, "running already" in second.stderr) == (4, True)


def test_stop_cancels_nothing_and_a_blocked_client_outlives_a_killed_daemon(terminal):
    assert "not running" in terminal.run("stop").stdout
    subscription_id = terminal.detach("on", "go")
    assert terminal.run("stop").returncode == 0
    assert not terminal.home.socket.exists()
    blocked = terminal.start("attach", subscription_id)
    assert "Waiting for signal go" in blocked.stderr.readline()
    terminal.kill_daemon()
    terminal.run("signal", "go")
    assert blocked.wait() == 0


def test_it_leaves_only_when_it_has_nothing_to_do(terminal):
    terminal.configure("[daemon]\nidle_seconds = 0.1\n")
    with Client(terminal.home) as client:
        daemon = psutil.Process(client.call("status")["pid"])
        caller = {"sessionId": "terminal", "host": "terminal"}
        wait = client.call("register", request=on(timeoutSeconds=1), caller=caller)
    wait_for_exit(daemon)
    # Had it left early, this would be seen only now, and late.
    with Client(terminal.home) as client:
        view = client.call("show", subscriptionId=wait["subscriptionId"])
        assert (view["status"], view["delivery"]) == ("expired", "admitted")


async def test_a_daemon_that_gave_up_makes_way_for_a_new_one(terminal, monkeypatch):
    monkeypatch.setattr("wakeon.supervisor.tree.MAX_SUPERVISOR_CRASHES", 1)
    terminal.configure("[daemon]\nidle_seconds = 0.1\n")
    daemon, ready = Daemon(terminal.home, leaves_when_idle=False), asyncio.Event()
    serving = asyncio.create_task(daemon.run(ready.set))
    await ready.wait()
    Faults(daemon.waits).crash("supervisor", "receive")
    assert (await daemon.waits.status()).health == "failed"
    with pytest.raises(Unavailable, match="gave up"):
        await asyncio.wait_for(serving, 10)
    assert not terminal.home.socket.exists()


def test_a_mistake_in_the_config_is_named_and_an_edit_takes_effect(terminal):
    terminal.configure("[polling]\nbase_second = 1\n")
    for _ in ("with no daemon", "with one"):
        done = terminal.run("list")
        assert done.returncode == 2
        assert re.search("config.toml: `polling.base_second`.*mean `base_seconds`", done.stderr)
        terminal.configure("")
        pid = terminal.json("status")["pid"]
        terminal.configure("[polling]\nbase_second = 2\n")
    terminal.configure("\ufeff[limits]\r\nmax_timeout_seconds = 60\r\n")
    assert "at most 60" in terminal.run("on", "x", "--timeout", "2m").stderr
    assert terminal.json("status")["pid"] == pid


def test_a_newer_client_replaces_the_daemon_and_a_foreign_protocol_is_refused(
    terminal, monkeypatch
):
    old = terminal.json("status")["pid"]
    numbers, newer = client_module._numbers, iter([[0], [1]])
    monkeypatch.setattr(client_module, "_numbers", lambda text: next(newer, numbers(text)))
    with Client(terminal.home) as client:
        assert client.call("status")["pid"] != old
    with monkeypatch.context() as patched, Client(terminal.home) as client:
        patched.setattr(client_module, "PROTOCOL", 0)
        with pytest.raises(Unavailable, match="cannot talk"):
            client.call("status")
        assert client.call("stop")


def test_the_documented_exchange(terminal):
    def contains(actual, expected):
        if not isinstance(expected, dict):
            return actual == expected
        return all(k in ("pid", "version") or contains(actual[k], v) for k, v in expected.items())

    page = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    lines = re.findall(r"^([<>]) (\{.*)$", page, re.MULTILINE)
    assert len(lines) >= 10
    wire = Wire(terminal)
    for direction, text in lines:
        if direction == ">":
            wire.send(json.loads(text))
        else:
            assert contains(wire.receive(), json.loads(text)), text
    wire.close()


def test_an_unacknowledged_wake_comes_again_after_the_daemon_is_killed(terminal):
    wire = Wire(terminal)
    assert (
        wire.call("register", request=on(), caller={"sessionId": "s"})["error"]["data"] == "refused"
    )
    assert wire.call("regster")["error"]["code"] == -32601
    wire.call("attach", name="mine")
    wire.call("register", request=on(), caller={"sessionId": "s"})
    terminal.run("signal", "go")
    first = wire.receive()
    terminal.kill_daemon()
    wire.close()

    wire = Wire(terminal)
    wire.call("attach", name="mine")
    second = wire.receive()
    assert second["params"] == first["params"]
    wire.close()
