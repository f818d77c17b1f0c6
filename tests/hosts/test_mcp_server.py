"""`wakeon mcp` through the official SDK's client, for clients that have no hooks."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
from mcp import Client as McpClient
from mcp import StdioServerParameters

from tests.cli.harness import Terminal
from tests.core.common import S1, start
from tests.hosts.test_agent_gate import request, wait_id
from wakeon.hosts.agents import tools
from wakeon.hosts.agents.host import AgentHost
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.mcp_server import Tools, server_of
from wakeon.hosts.agents.settings import AgentSettings
from wakeon.hosts.daemon.client import Client, DaemonError
from wakeon.testing import advance


@pytest.fixture(scope="module")
def rig():
    with tempfile.TemporaryDirectory(prefix="wk") as folder, pytest.MonkeyPatch.context() as patch:
        rig = Terminal(Path(folder))
        command = ["sh", "-c", f'cat > "{folder}/$0"', "{session}"]
        rig.configure(f"[hosts.mine]\ncommand = {json.dumps(command)}")
        patch.setenv("WAKEON_HOME", rig.env["WAKEON_HOME"])
        patch.setattr(
            "wakeon.hosts.agents.mcp_server.Client", lambda home, **_: Client(home, start=False)
        )
        with rig.client() as rig.daemon:
            yield rig
        rig.close()


def connect(client=None, wake=None, session=None, **options):
    return McpClient(server_of(Tools(client, wake, session)), **options)


async def call(client, tool, meta=None, **arguments):
    result = await client.call_tool(tool, arguments, meta=meta)
    return "Error: " * result.is_error + result.content[0].text


async def test_a_client_that_cannot_be_woken_gets_a_blocking_wait_that_can_be_resumed(rig):
    command = ["-P", "-m", "wakeon.cli", "mcp"]
    server = StdioServerParameters(command=sys.executable, args=command, env=rig.env)
    async with McpClient(server) as client:
        text = await call(client, "WaitForEvent", **request("blocking"))
        assert "cannot be woken" in text and "will be woken" not in text
        wait = {"subscriptionId": wait_id(text)}
        assert "Not yet" in await call(client, "AwaitResult", **wait, seconds=0.01)
        rig.kill_daemon()
        assert "Not yet" in await call(client, "AwaitResult", **wait, seconds=0)
        rig.daemon.call("signal", name="blocking")
        assert "Received the signal blocking" in await call(client, "AwaitResult", **wait)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_waits_are_listed_and_cancelled_by_their_own_session_alone(rig, mode):
    async with connect(mode=mode) as client, connect(mode=mode) as other:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["WaitForEvent", "ListWaits", "CancelWait", "AwaitResult"]
        wait = wait_id(await call(client, "WaitForEvent", **request("never")))
        assert wait in await call(client, "ListWaits")
        assert await call(other, "ListWaits") == "You have no waits."
        for tool in ("CancelWait", "AwaitResult"):
            assert "Error: There is no wait" in await call(other, tool, subscriptionId=wait)
        assert "Cancelled" in await call(client, "CancelWait", subscriptionId=wait)
        assert "was cancelled" in await call(client, "AwaitResult", subscriptionId=wait)


async def test_a_bad_call_is_an_error_that_says_what_would_work(rig):
    async with connect() as client:
        typo = request("x") | {"source": "singal"}
        assert "`signal`" in await call(client, "WaitForEvent", **typo)
        assert "Error: `subscriptionId`" in await call(client, "AwaitResult")
        assert "Error: There is no tool" in await call(client, "Wait")
        assert "Error: RunCommand is off" in await call(client, "RunCommand", command=["true"])


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({"client": "claude"}, "cannot be woken"),
        ({"wake": "mine"}, "cannot be woken"),
        ({"wake": "mien", "session": "s"}, "has no [hosts.mien]"),
    ],
)
async def test_no_wake_is_promised_that_would_not_come(rig, options, answer):
    async with connect(**options) as client:
        unvouched = {"claudecode/toolUseId": "no-hook-saw-this"}
        assert answer in await call(client, "WaitForEvent", unvouched, **request("never"))


async def test_a_command_host_gets_the_wake_for_the_session_that_the_user_named(rig):
    async with connect(wake="mine", session="named") as client:
        text = await call(client, "WaitForEvent", {"threadId": "other"}, **request("go"))
    assert "You will be woken" in text
    rig.daemon.call("signal", name="go")
    while rig.daemon.call("show", subscriptionId=wait_id(text))["delivery"] != "admitted":
        pass
    assert "Received the signal go" in (rig.cwd.parent / "named").read_text()


@pytest.mark.parametrize("method", ["confirm", "redeliver", "cancel"])
def test_the_daemon_keeps_a_caller_from_another_sessions_wait(rig, method):
    owner = {"sessionId": "owner", "host": "mine"}
    wait = rig.daemon.call("register", request=request("never"), caller=owner)["subscriptionId"]
    with pytest.raises(DaemonError, match="There is no wait"):
        rig.daemon.call(method, subscriptionId=wait, caller={"sessionId": "other"})


async def test_an_awaited_result_that_was_held_says_when_it_is_stale(
    waits, host, provider, tmp_path
):
    agents = AgentHost(Ledger(tmp_path), AgentSettings, {})
    agents.waits, host.busy = waits, {"s1"}
    wait = {"subscriptionId": await start(waits, provider.request())}
    provider.finish()
    await advance(waits, 600)
    provider.invalidate()
    asked = tools.Call(name="AwaitResult", arguments=wait, caller=S1, key="call-1")
    assert "may be out of date" in (await tools.call(agents, asked)).text
