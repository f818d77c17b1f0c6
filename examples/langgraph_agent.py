"""A LangGraph agent waits for an approval. The model is scripted, so it runs offline."""

import asyncio
import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from wakeon.hosts.langgraph import LangGraphHost

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


def model(state: MessagesState) -> MessagesState:
    """A real one would be `llm.bind_tools(list(tools.tools_by_name.values()))`."""
    if state["messages"][-1].type == "human":
        call = {"name": "WaitForEvent", "args": APPROVAL, "id": "call_1"}
        return {"messages": [AIMessage("", tool_calls=[call])]}
    return {"messages": [AIMessage("The release was approved.")]}


def read_log() -> str:
    """Read the build log."""
    return "All 212 tests passed."


async def main(folder: Path) -> None:
    follow_ups = asyncio.Queue()
    host = LangGraphHost(folder / "waits.db", read_only={"read_log"}, on_follow_up=follow_ups.put)
    tools = host.tool_node([read_log])

    builder = StateGraph(MessagesState).add_node("model", model).add_node("tools", tools)
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition)

    async with (
        AsyncSqliteSaver.from_conn_string(str(folder / "graph.db")) as saver,
        host.serving(builder.compile(checkpointer=saver)),
    ):
        thread = {"configurable": {"thread_id": "release"}}
        await host.ainvoke({"messages": ["Tell me when the release is approved."]}, thread)
        await host.waits.signal("approved")
        print((await follow_ups.get()).result["messages"][-1].text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
