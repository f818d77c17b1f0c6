"""LangGraph's SQLite checkpointer (WAL, synchronous=FULL): `interrupt`, then one node.

With `durability="sync"` the resume is on disk before the follow-up runs, as in the other systems.
The blocking saver is faster than the async one, though its callers then take turns.
"""

import sqlite3
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.peers import workload


class State(TypedDict):
    wait_id: str


def wait(state: State) -> None:
    interrupt("waiting")


def follow_up(state: State) -> None:
    workload.follow_up(state["wait_id"])


class LangGraph(workload.Peer):
    async def start(self, folder: Path, waits: int) -> None:
        saver = SqliteSaver(sqlite3.connect(folder / "checkpoints.db", check_same_thread=False))
        saver.setup()
        builder = StateGraph(State).add_sequence([wait, follow_up]).add_edge(START, "wait")
        self.graph = builder.compile(checkpointer=saver)

    async def register(self, wait_id: str) -> None:
        self._invoke(wait_id, {"wait_id": wait_id})

    async def signal(self, wait_id: str) -> None:
        self._invoke(wait_id, Command(resume=True))

    def _invoke(self, wait_id: str, value: Any) -> None:
        self.graph.invoke(value, {"configurable": {"thread_id": wait_id}}, durability="sync")


if __name__ == "__main__":
    workload.main(LangGraph())
