"""Each example as a user runs it, and the two that hold a Host of their own under the contract."""

import json
import sqlite3
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, closing

import pytest
from agents import Agent, ModelResponse, Usage, function_tool
from agents.models.interface import Model
from agents.testing import assistant_message, function_call
from pydantic_ai import messages as pydantic
from pydantic_ai.models.function import FunctionModel

from examples.openai_agents_agent import AgentsHost
from examples.pydantic_ai_agent import PydanticAiHost
from tests.frameworks.conversation import FollowUpContract
from tests.frameworks.scripted import PUSH, READ_LOG, ScriptedRig, wait_on
from wakeon.hosts.framework import OVERTAKEN


@pytest.mark.parametrize("name", ["langgraph", "adk", "pydantic_ai", "openai_agents"])
def test_the_example_is_woken(name, pytestconfig, tmp_path):
    script = pytestconfig.rootpath / "examples" / f"{name}_agent.py"
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "The release was approved.\n", done.stderr
    assert "Traceback" not in done.stderr


class ExampleRig(ScriptedRig):
    async def say(self, session_id, text):
        await self.host.say(session_id, text)


class PydanticAiRig(ExampleRig):
    @asynccontextmanager
    async def open(self, store):
        async def model(messages, info):
            calls = await self.decide([text for _, text in self.texts(messages)])
            parts = [pydantic.ToolCallPart(*call) for call in calls]
            return pydantic.ModelResponse(parts or [pydantic.TextPart("Noted.")])

        with closing(sqlite3.connect(store.with_name("histories.db"))) as db:
            parts = store.parent, db, FunctionModel(model), self.tools()
            async with PydanticAiHost(*parts, **self.host_options()) as self.host:
                yield self.host, self.host.waits

    def texts(self, messages):
        return [
            ("model" if message.kind == "response" else "user", getattr(part, "content", ""))
            for message in messages
            for part in message.parts
        ]

    async def history(self, session_id):
        return self.texts(self.host.history(session_id))


def spoken(item):
    if item.get("role") == "assistant":
        return "model", item["content"][0]["text"]
    speaker = "model" if item.get("type") == "function_call" else "user"
    return speaker, item.get("content") or item.get("output") or ""


class ObedientModel(Model):
    def __init__(self, decide):
        self.decide = decide

    async def get_response(self, system_instructions, input, model_settings, tools, *_, **__):
        calls = await self.decide([spoken(item)[1] for item in input])
        output = [
            function_call(name, arguments, call_id=uuid.uuid4().hex)
            for name, arguments in calls
            if name in {tool.name for tool in tools}
        ]
        noted = assistant_message("Noted.", item_id=uuid.uuid4().hex)
        return ModelResponse(output or [noted], Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


class AgentsRig(ExampleRig):
    @asynccontextmanager
    async def open(self, store):
        tools = list(map(function_tool, self.tools()))
        agent = Agent("agent", model=ObedientModel(self.decide), tools=tools)
        async with AgentsHost(store.parent, agent, **self.host_options()) as self.host:
            yield self.host, self.host.waits

    async def history(self, session_id):
        return list(map(spoken, await self.host.items(session_id)))


class TestExampleHosts(FollowUpContract):
    @pytest.fixture(params=[PydanticAiRig, AgentsRig])
    def rig(self, request):
        return request.param()

    async def test_a_person_can_speak_and_the_follow_up_is_read_only(self, rig, tmp_path):
        async with rig.open(tmp_path / "waits.db"):
            session_id = await rig.begin(wait_on("a", PUSH, READ_LOG))
            assert len(rig.prompts) == 1
            await rig.say(session_id, "Any news?")
            await rig.deliver(session_id, "a")
            assert (await rig.follow_ups(session_id), rig.used) == (1, ["read_log"])
            await rig.say(session_id, json.dumps([PUSH]))
            assert rig.used == ["read_log", "push"]

    async def test_each_wait_costs_one_model_call(self, rig, store):
        async with rig.open(store):
            session_id = await rig.begin(wait_on("a", wait_on("b")))
            for count, name in enumerate("ab", 1):
                await rig.deliver(session_id, name)
                assert await rig.follow_ups(session_id) == count
        assert len(rig.prompts) == 3 and OVERTAKEN not in rig.prompts[-1]
