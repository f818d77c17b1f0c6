"""linear, slack, http, tcp and calendar, through the command and the model's tool."""

import asyncio
import json
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import jsonschema
import pytest

from tests.adapters.calendars import calendar, event
from tests.adapters.fake_linear import FakeLinear
from tests.adapters.fake_slack import CHANNEL, FakeSlack
from tests.adapters.loopback import Answer, Server
from wakeon import BadSettings, Caller
from wakeon.adapters.catalog import Catalog
from wakeon.testing import advance


@pytest.fixture
async def world(tmp_path):
    """Something on each source that has happened already."""
    async with AsyncExitStack() as stack:
        linear, slack, web = [
            await stack.enter_async_context(each)
            for each in (FakeLinear(time.time), FakeSlack(time.time), Server(Answer({"v": "2"})))
        ]
        linear.add("ENG-1", state="In Review")
        slack.post("Go ahead", thread=(thread := slack.post()))
        (tmp_path / "team.ics").write_bytes(calendar(event(start="20200101T080000Z")))
        connections = {"http": {"allow": ["localhost"]}, "tcp": {"allow": ["localhost"]}}
        for fake in (linear, slack):
            connections |= fake.options["settings"]["connections"]
        yield SimpleNamespace(
            connections=connections,
            environ=linear.options["environ"] | slack.options["environ"],
            link=f"https://acme.slack.com/archives/{CHANNEL}/p{thread.replace('.', '')}",
            thread=thread,
            web=web,
        )


async def test_the_short_commands(world, terminal, tmp_path):
    urls = (
        f'[connections.{n}]\napi_url = "{world.connections[n]["api_url"]}"\n'
        for n in ("linear", "slack")
    )
    terminal.configure("[polling]\nbase_seconds = 0.1\n" + "".join(urls))
    summaries = []
    for arguments in (
        ["linear", "eng-1", "state", "In Review", "Done"],
        ["slack", world.link, "--from", "ada@example.com", "--after", world.thread],
        ["http", world.web.url, "--field", "v", "--equals", "2", "--status", "200"],
        ["tcp", f"127.0.0.1:{world.web.port}"],
        ["calendar", "m1", "ended", "--uid", "--file", "team.ics"],
    ):
        options = {"env": world.environ, "cwd": tmp_path}
        done = await asyncio.to_thread(terminal.run, *arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        summaries.append(json.loads(done.stdout)["summary"])
    assert summaries == [
        "ENG-1 is In Review",
        f"U0ADA replied in Slack thread {world.thread} of {CHANNEL}",
        f"{world.web.url}/ serves v 2",
        f"127.0.0.1:{world.web.port} accepts connections",
        "The meeting ended at 2020-01-01 08:01+00:00",
    ]


async def test_the_tool(world, system, host, tmp_path):
    requests = {
        "linear": ({"issue": "ENG-1"}, {"type": "state", "to": ["In Review"]}),
        "slack": ({"url": world.link}, {"type": "reply", "after": world.thread}),
        "http": ({"url": world.web.url}, {"type": "ready", "field": "v", "equals": "2"}),
        "tcp": ({"host": "127.0.0.1", "port": world.web.port}, {"type": "open"}),
        "calendar": ({"path": "team.ics", "uid": "m1"}, {"type": "started"}),
    }
    caller = Caller(session_id="s1", workspace=str(tmp_path))
    async with system() as waits:
        offered = (await waits.tool_definitions())[0].input_schema["properties"]["source"]["enum"]
        assert set(offered) & set(requests) == {"calendar"}

    async with system(settings={"connections": world.connections}, environ=world.environ) as waits:
        schema = (await waits.tool_definitions())[0].input_schema
        for source, (resource, condition) in requests.items():
            arguments = {"source": source, "resource": resource, "condition": condition}
            jsonschema.validate(arguments, schema)
            result = await waits.call_tool("WaitForEvent", arguments, caller)
            assert result.end_turn, result.text
        await advance(waits, 5)
    outcomes = {wake.provenance.source: wake.outcome for wake in host.turns}
    assert outcomes == dict.fromkeys(requests, "satisfied")


@pytest.mark.parametrize(
    ("source", "setting"),
    [
        (source, name)
        for source in ("linear", "slack", "http", "s3", "oci", "package", "calendar")
        for name in Catalog({}).adapter(source).settings.model_fields
        if name.endswith("_env")
    ],
)
def test_a_secret_in_place_of_its_variable_is_refused_and_not_quoted(source, setting):
    with pytest.raises(BadSettings, match="not its value") as raised:
        Catalog({source: {setting: "npm_s3cret"}})
    assert "s3cret" not in str(raised.value)
