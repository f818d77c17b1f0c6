import json
from contextlib import asynccontextmanager
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

from tests.frameworks.conversation import ConversationContract
from tests.frameworks.scripted import PUSH, ScriptedRig, wait_on
from wakeon import BadSettings, Unavailable
from wakeon.hosts.langgraph import LangGraphHost


def thread(session_id):
    return {"configurable": {"thread_id": session_id}}


class LangGraphRig(ScriptedRig):
    def __init__(self):
        super().__init__()
        self.breakpoints = {}

    async def reply(self, messages):
        # As real model APIs do, reject a call that has no answer.
        asked = sum(len(getattr(each, "tool_calls", ())) for each in messages)
        assert asked == sum(isinstance(each, ToolMessage) for each in messages)
        calls = [
            {"name": name, "args": arguments, "id": f"call_{place}"}
            for place, (name, arguments) in enumerate(
                await self.decide([each.text for each in messages])
            )
        ]
        return AIMessage("" if calls else "Noted.", tool_calls=calls)

    def compile(self, saver):
        return self.build().compile(checkpointer=saver, **self.breakpoints)

    def build(self):
        async def model(state):
            return {"messages": [await self.reply(state["messages"])]}

        async def ask_a_person() -> str:
            """Ask for approval."""
            return interrupt("May I?")

        builder = StateGraph(MessagesState)
        builder.add_node("model", model)
        builder.add_node("tools", self.host.tool_node([*self.tools(), ask_a_person]))
        builder.add_edge(START, "model")
        builder.add_conditional_edges("model", tools_condition)
        builder.add_edge("tools", "model")
        return builder

    @asynccontextmanager
    async def open(self, store):
        async with AsyncSqliteSaver.from_conn_string(str(store.with_name("graph.db"))) as saver:
            self.host = LangGraphHost(store, **self.host_options())
            self.graph = self.compile(saver)
            async with self.host.serving(self.graph):
                yield self.host, self.host.waits

    async def say(self, session_id, text):
        await self.host.ainvoke({"messages": [HumanMessage(text)]}, thread(session_id))

    async def messages(self, session_id):
        return (await self.graph.aget_state(thread(session_id))).values["messages"]

    async def history(self, session_id):
        messages = await self.messages(session_id)
        return [("model" if each.type == "ai" else each.type, each.text) for each in messages]

    async def answers(self, session_id):
        return [
            each.text for each in await self.messages(session_id) if each.name == "WaitForEvent"
        ]


class SubgraphRig(LangGraphRig):
    def __init__(self):
        super().__init__()
        # New input discards an unfinished subgraph, and the call with it.
        self.overtaken = []

    def build(self):
        builder = StateGraph(MessagesState)
        builder.add_node("agent", super().build().compile())
        builder.add_edge(START, "agent")
        return builder

    async def messages(self, session_id):
        state = await self.graph.aget_state(thread(session_id), subgraphs=True)
        return (state.tasks[0].state if state.tasks else state).values["messages"]


class ScriptedChatModel(BaseChatModel):
    reply: Any

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, **options):
        raise NotImplementedError

    def bind_tools(self, tools, **options):
        return self

    async def _agenerate(self, messages, stop=None, **options):
        return ChatResult(generations=[ChatGeneration(message=await self.reply(messages))])


class AgentRig(LangGraphRig):
    def compile(self, saver):
        return create_agent(
            ScriptedChatModel(reply=self.reply),
            [*self.tools(), *self.host.tools()],
            middleware=[wrap_tool_call(self.host.intercept)],
            checkpointer=saver,
        )


class TestLangGraph(ConversationContract):
    @pytest.fixture
    def rig(self):
        return LangGraphRig()

    async def test_a_wake_never_answers_a_question_to_a_person(self, rig, store):
        async with rig.open(store) as (host, waits):
            session_id = await rig.begin(wait_on("a"))
            await rig.say(session_id, json.dumps([["ask_a_person", {}]]))
            (view,) = await waits.waiting(session_id)
            await waits.signal("a")
            view = await rig.until(view.subscription_id, lambda view: view.held)
            assert view.held == "the thread is stopped at another interrupt"
            await host.ainvoke(Command(resume="Yes."), thread(session_id))
            await rig.until(view.subscription_id, lambda view: view.delivery == "admitted")
            assert await rig.follow_ups(session_id) == 1
            assert ("tool", "Yes.") in await rig.history(session_id)

    @pytest.mark.parametrize("stop", [{"interrupt_before": ["tools"]}, {"interrupt_after": "*"}])
    async def test_a_wake_never_passes_or_discards_a_breakpoint(self, rig, store, stop):
        rig.breakpoints = stop
        async with rig.open(store) as (host, waits):
            session_id = await rig.begin(wait_on("a"))
            async with host.turn(session_id):
                await rig.graph.ainvoke(None, thread(session_id))
            (view,) = await waits.waiting(session_id)
            await rig.say(session_id, json.dumps([PUSH]))
            await waits.signal("a")
            view = await rig.until(view.subscription_id, lambda view: view.held)
            assert (view.held, rig.used) == ("the thread is stopped at another interrupt", [])
            await host.ainvoke(None, thread(session_id))
            assert rig.used == ["push"]

    async def test_running_a_waiting_thread_again_leaves_it_waiting(self, rig, store):
        async with rig.open(store) as (host, waits):
            session_id = await rig.begin(wait_on("a"))
            await host.ainvoke(None, thread(session_id))
            assert (len(await waits.waiting(session_id)), len(rig.prompts)) == (1, 1)

    async def test_a_run_outside_the_host_is_told_what_to_do(self, rig, store):
        async with rig.open(store):
            opening = {"messages": [HumanMessage(json.dumps([wait_on("a")]))]}
            with pytest.raises(RuntimeError, match=r"host\.turn"):
                await rig.graph.ainvoke(opening, thread("t"))
            assert await rig.host.waits.waiting("t") == []

    async def test_mistakes_in_setting_up_are_named(self, rig, store):
        host = rig.host = LangGraphHost(store)
        with pytest.raises(RuntimeError, match=r"host\.serving\(graph\)"):
            await host.__aenter__()
        with pytest.raises(ValueError, match="needs a checkpointer"):
            host.serving(rig.build().compile())
        with pytest.raises(Unavailable, match="not open"):
            await host.ainvoke({"messages": []}, thread("t"))
        with pytest.raises(BadSettings, match="`analyze` or `continue`"):
            LangGraphHost(store, mode="analyse")

    async def test_a_model_is_shown_the_whole_schema(self, store):
        host = LangGraphHost(store)
        shown = convert_to_openai_tool(host.tool_node().tools_by_name["WaitForEvent"])["function"]
        assert shown["parameters"] == host.tool_definitions()[0].input_schema


class TestOtherGraphs(ConversationContract):
    @pytest.fixture(params=[SubgraphRig, AgentRig])
    def rig(self, request):
        return request.param()
