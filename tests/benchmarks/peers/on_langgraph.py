"""LangGraph with its SQLite checkpointer: one call of a single-node graph for each turn, and `interrupt` to ask.

A bot has one thread id, and so has each Assignment. The caller carries each turn's output to the next,
so the hand-over between turns is not durable, and costs LangGraph nothing.
"""

from contextlib import asynccontextmanager
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from . import ANSWER, QUESTION, Runtime, outcome, pragmas_of


class State(TypedDict):
    kind: str
    text: str


def orchestrator(state):
    return {"text": ANSWER if state["kind"] == "ask" else state["text"]}


def assignment(state):
    return {"text": outcome(state["text"], interrupt(QUESTION))}


# A sync node in an async graph would be sent to a thread.
async def async_orchestrator(state):
    return orchestrator(state)


async def async_assignment(state):
    return assignment(state)


def graph(node, saver):
    return StateGraph(State).add_node("turn", node).add_edge(START, "turn").compile(checkpointer=saver)


def thread(name):
    return {"config": {"configurable": {"thread_id": name}}, "durability": "sync"}


@asynccontextmanager
async def threads(folder, bots):
    with SqliteSaver.from_conn_string(str(folder / "langgraph.db")) as saver:
        saver.setup()
        saver.conn.execute("PRAGMA synchronous=FULL")
        saver.conn.execute("PRAGMA fullfsync=ON")
        lead, work = graph(orchestrator, saver).invoke, graph(assignment, saver).invoke

        def trip(bot, task):
            purpose = lead({"kind": "message", "text": task}, **thread(bot))
            (ask,) = work(purpose, **thread(task))["__interrupt__"]
            answer = lead({"kind": "ask", "text": ask.value}, **thread(bot))
            report = work(Command(resume=answer["text"]), **thread(task))
            return lead({"kind": "report", "text": report["text"]}, **thread(bot))["text"]

        async def pragmas():
            return [pragmas_of(saver.conn)]

        yield Runtime(trip, pragmas)


@asynccontextmanager
async def tasks(folder, bots):
    async with AsyncSqliteSaver.from_conn_string(str(folder / "langgraph.db")) as saver:
        await saver.setup()
        await saver.conn.executescript("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON")
        lead, work = graph(async_orchestrator, saver).ainvoke, graph(async_assignment, saver).ainvoke

        async def trip(bot, task):
            purpose = await lead({"kind": "message", "text": task}, **thread(bot))
            (ask,) = (await work(purpose, **thread(task)))["__interrupt__"]
            answer = await lead({"kind": "ask", "text": ask.value}, **thread(bot))
            report = await work(Command(resume=answer["text"]), **thread(task))
            return (await lead({"kind": "report", "text": report["text"]}, **thread(bot)))["text"]

        async def pragmas():
            return await saver.conn.execute_fetchall("SELECT * FROM pragma_journal_mode, pragma_synchronous")

        yield Runtime(trip, pragmas)
