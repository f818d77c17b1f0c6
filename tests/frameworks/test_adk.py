import json
from contextlib import aclosing, asynccontextmanager
from typing import Any

import pytest
from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import LongRunningFunctionTool, google_search
from google.genai import types

from tests.frameworks.conversation import ConversationContract
from tests.frameworks.scripted import ScriptedRig, wait_on
from wakeon.hosts.adk import AdkHost, session_key
from wakeon.hosts.modes import WAIT_TOOLS


def text_of(part):
    if part.function_response:
        return next(iter(part.function_response.response.values()))
    return part.text or ""


class ScriptedLlm(BaseLlm):
    decide: Any

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        # As real model APIs do, reject a call that has no answer.
        asked = sum(part.function_call is not None for part in parts)
        assert asked == sum(part.function_response is not None for part in parts)
        calls = [
            types.Part.from_function_call(name=name, args=arguments)
            for name, arguments in await self.decide(list(map(text_of, parts)))
        ]
        yield LlmResponse(content=types.ModelContent(parts=calls or [types.Part(text="Noted.")]))


class AdkRig(ScriptedRig):
    def runner(self, agent):
        return Runner(app_name="app", agent=agent, session_service=self.sessions)

    @asynccontextmanager
    async def open(self, store):
        self.host = AdkHost(store, **self.host_options())
        model = ScriptedLlm(model="scripted", decide=self.decide)
        agent = LlmAgent(name="agent", model=model, tools=[*self.tools(), *self.host.tools()])
        self.sessions = SqliteSessionService(str(store.with_name("sessions.db")))
        runner = self.runner(agent)
        async with runner, self.host.serving(runner):
            yield self.host, self.host.waits

    async def new_session(self, user_id="ada", session_id=None):
        session = await self.sessions.create_session(
            app_name="app", user_id=user_id, session_id=session_id
        )
        return session_key(user_id, session.id)

    def address(self, key):
        return dict(zip(("user_id", "session_id"), key.split("/"), strict=True))

    async def say(self, session_id, text):
        message = types.UserContent(text)
        async for _ in self.host.run_async(**self.address(session_id), new_message=message):
            pass

    async def parts(self, session_id):
        session = await self.sessions.get_session(app_name="app", **self.address(session_id))
        contents = [event.content for event in session.events if event.content]
        return [(content.role, part) for content in contents for part in content.parts]

    async def history(self, session_id):
        return [(role, text_of(part)) for role, part in await self.parts(session_id)]

    async def answers(self, session_id):
        return [
            text_of(part)
            for _, part in await self.parts(session_id)
            if part.function_response and part.function_response.name == "WaitForEvent"
        ]


class ResumableRig(AdkRig):
    def runner(self, agent):
        resumable = ResumabilityConfig(is_resumable=True)
        app = App(name="app", root_agent=agent, resumability_config=resumable)
        return Runner(app=app, session_service=self.sessions)


class TestAdk(ConversationContract):
    @pytest.fixture(params=[AdkRig, ResumableRig])
    def rig(self, request):
        return request.param()

    async def test_the_response_carries_the_id_of_the_long_running_call(self, rig, store):
        async with rig.open(store) as (host, _):
            tool = host.tools()[0]
            assert isinstance(tool, LongRunningFunctionTool) and tool.is_long_running
            session_id = await rig.begin(wait_on("a"))
            await rig.deliver(session_id, "a")
            await host.until_idle()
            _, call, response, _ = [part for _, part in await rig.parts(session_id)]
            assert response.function_response.id == call.function_call.id

    async def test_a_reader_may_stop_at_the_final_response(self, rig, store):
        async with rig.open(store) as (host, waits):
            session_id = await rig.new_session()
            message = types.UserContent(json.dumps([wait_on("a")]))
            run = host.run_async(**rig.address(session_id), new_message=message)
            async with aclosing(run) as events:
                await anext(event async for event in events if event.is_final_response())
            assert len(await waits.waiting(session_id)) == 1

    async def test_two_users_with_one_session_id_do_not_share_waits(self, rig, store):
        async with rig.open(store) as (_, waits):
            first, second = [await rig.new_session(user, "main") for user in ("ada", "bob")]
            await rig.say(first, json.dumps([wait_on("a")]))
            await rig.say(second, '[["ListWaits", {}]]')
            assert rig.prompts[-1][-1] == "You have no waits."
            assert len(await waits.waiting(first)) == 1


@pytest.mark.parametrize("mode", ["analyze", "continue"])
async def test_analyze_takes_away_code_execution_and_the_models_own_tools(tmp_path, mode):
    offered, executed = [], []

    class Executor(BaseCodeExecutor):
        def execute_code(self, invocation_context, code_execution_input):
            executed.append(code_execution_input.code)
            return CodeExecutionResult(stdout="done")

    class CodingLlm(ScriptedLlm):
        async def generate_content_async(self, llm_request, stream=False):
            if "[wakeon" not in text_of(llm_request.contents[-1].parts[-1]):
                yield await anext(super().generate_content_async(llm_request))
                return
            for tool in llm_request.config.tools:
                offered.extend(each.name for each in tool.function_declarations or ())
                offered.extend(["search"] if tool.google_search else [])
            yield LlmResponse(content=types.ModelContent("```python\npush()\n```"))

    class CodingRig(AdkRig):
        def runner(self, agent):
            agent.model = CodingLlm(model="gemini-2.5-scripted", decide=self.decide)
            agent.code_executor, agent.tools = Executor(), [*agent.tools, google_search]
            return super().runner(agent)

    rig = CodingRig()
    rig.options = {"mode": mode}
    async with rig.open(tmp_path / "waits.db") as (host, _):
        await rig.deliver(await rig.begin(wait_on("a")), "a")
        await host.until_idle()
    assert [each.error for each in rig.ended] == [None]
    more, ran = ({"push", "search"}, ["push()"]) if mode == "continue" else (set(), [])
    assert ({*offered}, executed) == ({"read_log", *WAIT_TOOLS, *more}, ran)
