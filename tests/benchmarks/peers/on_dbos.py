"""DBOS on SQLite, in two forms.

`messages` is how DBOS would be used: two workflows that `send` and `recv`, with a step for each turn. It runs with
its polling at the shortest interval that it allows, and at a longer one, since the polling itself takes CPU.
`calls` is LangGraph's form: a workflow call for each turn, and nothing to poll. There the caller carries each
turn's output to the next, so the hand-over is not durable.
"""

from contextlib import asynccontextmanager
from functools import partial

from dbos import DBOS
from sqlalchemy import event
from sqlalchemy.pool import Pool

from . import ANSWER, QUESTION, Runtime, outcome, pragmas_of

DEFAULT_POLL_SECONDS = 1.0


def agent(kind, text, task=None):
    return {"message": text, "request": QUESTION, "ask": ANSWER, "answer": outcome(task, text), "report": text}[kind]


@DBOS.step()
def turn_as_step(*given):
    return agent(*given)


@DBOS.workflow()
def turn_as_workflow(*given):
    return agent(*given)


@DBOS.workflow()
def orchestrator(task):
    child = DBOS.start_workflow(assignment, DBOS.workflow_id, turn_as_step("message", task))
    DBOS.send(child.workflow_id, turn_as_step("ask", DBOS.recv()))
    return turn_as_step("report", DBOS.recv())


@DBOS.workflow()
def assignment(parent, purpose):
    DBOS.send(parent, turn_as_step("request", purpose))
    DBOS.send(parent, turn_as_step("answer", DBOS.recv(), purpose))


def trip_by_messages(bot, task):
    return orchestrator(task)


def trip_by_calls(bot, task):
    purpose = turn_as_workflow("message", task)
    answer = turn_as_workflow("ask", turn_as_workflow("request", purpose))
    return turn_as_workflow("report", turn_as_workflow("answer", answer, purpose))


@asynccontextmanager
async def launched(trip, poll_seconds, folder, bots):
    seen = []

    @event.listens_for(Pool, "connect")
    def make_durable(connection, _):
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON")

    # A pool's connections are in use on other threads, so each is asked as it is next handed out.
    def ask(connection, *_):
        seen.append(pragmas_of(connection))

    async def pragmas():
        event.listen(Pool, "checkout", ask)
        await DBOS.list_workflows_async(limit=1)
        return list(seen)

    DBOS(
        config={
            "name": "round-trip",
            "system_database_url": f"sqlite:///{folder / 'dbos.db'}",
            "notification_listener_polling_interval_sec": poll_seconds,
            "sys_db_pool_size": 2 * len(bots) + 20,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield Runtime(trip, pragmas)
    finally:
        DBOS.destroy()


messages_1ms = partial(launched, trip_by_messages, 0.001)
messages_5ms = partial(launched, trip_by_messages, 0.005)
calls = partial(launched, trip_by_calls, DEFAULT_POLL_SECONDS)
