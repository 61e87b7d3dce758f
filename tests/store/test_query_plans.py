"""Work costs the same however long the history is. Both tests trace what a real workload asks of SQLite."""

import asyncio
import re
from contextlib import closing

import apsw
import pytest

from botharness.operations.access import reading
from botharness.operations.status import status
from botharness.tools import InboxList, InboxRead, InspectAssignment, ListAssignments, Reply, StopAssignment

from ..team import Team, assignment, orchestrator, refused

BOUNDED = {"sqlite_schema", "owner", "settings", "accounts", "memories", "refused_work", "modules"}
"""Tables with a handful of rows, however much the profile is used."""
PER_BOT = {"bots"}
"""A row for each bot. Opening may read it whole."""


class Trace:
    """Every statement that any connection runs, with the number of SQLite instructions that it took."""

    def __init__(self):
        self.statements = {}
        self.steps = 0

    def __call__(self, connection):
        path = connection.filename

        def note(cursor, sql, bindings):
            self.statements[path, sql] = bindings
            return True

        def step():
            self.steps += 1
            return False

        if path:
            connection.exec_trace = note
            connection.set_progress_handler(step, 1)

    def scans(self):
        """The statements so far whose plans walk a whole table or a whole index, by table."""
        found, statements, self.statements = {}, self.statements, {}
        for (path, sql), bindings in statements.items():
            if re.match(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)", sql):
                for table in scanned(path, sql, bindings):
                    found.setdefault(table, []).append(sql)
        self.statements = {}
        return found


def scanned(path, sql, bindings):
    with closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as database:
        schema = dict(database.execute("SELECT name, sql FROM sqlite_schema"))
        plan = [row[3] for row in database.execute(f"EXPLAIN QUERY PLAN {sql}", bindings)]
    scans = [re.match(r"SCAN (?!\w+ VIRTUAL TABLE)(\w+)(?: USING (?:COVERING )?INDEX (\w+))?", line) for line in plan]
    # A partial index lists only unfinished work, so walking one is no scan of history. Aliases count as tables.
    return [
        scan[1] for scan in scans if scan and scan[1] != "CONSTANT" and " WHERE " not in (schema.get(scan[2]) or "")
    ]


@pytest.fixture
def trace():
    apsw.connection_hooks.append(trace := Trace())
    yield trace
    apsw.connection_hooks.remove(trace)


async def busy_day(team):
    """Every hot path: asks, all request modes, capacity, digests, a retry, listings, a stop and a repair."""
    await team.host.configure(assignment_limit=1)
    ask = await team.waiting(continuity_key="shed")
    team.engine.refuse_next()
    await team.host.answer(ask.id, "Red", sender="sam")
    await team.heard()
    await team.host.retry_repair((await team.host.repairs())[0].id)
    work = await team.assignment.turn()
    turn = await team.wake()
    for mode in ("context-update", "next-step", "next-turn"):
        await turn.request(work.session_id, mode=mode)
    work.state["coats"] = 1
    (
        await work.step(),
        await work.report("progress"),
        await team.host.send_dm("ada", "Hi", sender="sam", idempotency_key="k"),
    )
    item = (await turn.step())[0]
    for tool in (InboxList(), InboxRead(item.id), ListAssignments(), InspectAssignment(work.session_id)):
        await turn.call(tool)
    await turn.call(Reply(item.id, str(turn.open_asks + turn.workspaces)))
    await turn.fail()
    await team.advance(1)
    turn = await team.orchestrator.turn()
    with refused("assignment-capacity"):
        await turn.create()
    await turn.end()
    await team.heard()
    await work.complete()
    await (await team.assignment.turn()).end()
    turn = await team.orchestrator.turn()
    await turn.call(StopAssignment(work.session_id))
    await turn.end()
    await team.advance(30)
    await team.heard()
    await team.host.idle(), await team.host.wait_reply(item.id), await team.host.read_dm("ada", "sam")
    await team.host.open_asks(), await team.host.tokens(item.id), await team.journal(), await team.rows()


async def test_no_hot_query_scans_a_table_that_grows(trace, harness):
    team = await Team(harness).open()
    trace.scans()

    await busy_day(team)

    assert len(trace.statements) > 80
    assert {table: sql for table, sql in trace.scans().items() if table not in BOUNDED} == {}


async def test_no_query_of_a_restart_scans_history(trace, harness):
    team = await Team(harness).open()
    await team.working(), await team.wake()
    trace.scans()

    await team.crash()

    assert {table: sql for table, sql in trace.scans().items() if table not in BOUNDED | PER_BOT} == {}


async def test_trace_does_notice_a_scan(trace, team):
    with closing(apsw.Connection(str(team.folder / "botharness.db"))) as database:
        database.execute("SELECT id FROM events WHERE text = ?", ("Paint",)).fetchall()
    assert "events" in trace.scans()


async def test_opening_and_a_round_trip_cost_no_more_with_a_long_history(trace, harness):
    async def round_trips(number):
        for _ in range(number):
            await harness.host.wait_reply(await harness.host.send_dm("ada", "Paint", sender="sam"))
        await harness.host.idle()

    async def costs():
        await harness.close()
        began = trace.steps
        await harness.restart()
        opened = trace.steps
        await round_trips(3)
        await asyncio.gather(harness.host.assignments("ada", history=True, limit=2), harness.host.repairs())
        return opened - began, trace.steps - opened

    await (await harness.open(orchestrator=orchestrator, assignment=assignment)).add_bot("ada")
    await round_trips(1)
    young = await costs()
    await round_trips(100)

    old = await costs()

    assert old[0] <= young[0] * 1.02 and old[1] <= young[1] * 1.1, (young, old)


@pytest.mark.parametrize("order", ["updated", "created"])
@pytest.mark.parametrize("liveness", [None, "idle", "error", "stopped"])
async def test_a_page_of_the_directory_costs_no_more_with_a_long_history(trace, harness, order, liveness):
    async def cost_after(round_trips):
        for _ in range(round_trips):
            await host.wait_reply(await host.send_dm("ada", "Paint", sender="sam"))
        await host.idle()
        began = trace.steps
        await host.assignments("ada", history=True, limit=2, order=order, liveness=liveness)
        return trace.steps - began

    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")

    young = await cost_after(4)

    assert await cost_after(30) <= young


async def test_end_of_a_run_costs_no_more_with_a_long_queue_of_requests(trace, team):
    async def cost(queued):
        work = await team.working()
        turn, hold = await team.wake(), team.engine.hold_next()
        for _ in range(queued):
            await turn.request(work.session_id)
        await turn.end()
        await hold.reached()
        began = trace.steps
        await work.ask()
        await work.end()
        cost = trace.steps - began
        await team.heard()
        return cost

    await cost(20)

    assert await cost(150) <= await cost(20) * 1.1


async def test_status_costs_no_more_with_many_conversations(trace, harness):
    async def cost_after(people):
        for sender in people:
            await host.wait_reply(await host.send_dm("ada", "Paint", sender=f"h{sender}"))
        await host.idle()
        with reading(host.folder) as kernel:
            began = trace.steps
            status(kernel, host.folder)
            return trace.steps - began

    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")

    few = await cost_after(range(2))

    assert await cost_after(range(2, 40)) <= few
