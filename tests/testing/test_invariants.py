"""Each stored invariant finds the damage that it is about, and none in a profile that a real Host wrote."""

import subprocess
import sys
from contextlib import closing

import pytest

from botharness import Ask, Message, Report
from botharness.invariants import breaches
from botharness.profile import Reader
from botharness.testing import Model
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest

# a1 waits on its second ask, a2 is stopped, a3 is starting, ada is in a turn, and o1 is in flight.
BUSY = (
    "limit 3; connect plain; inbound direct human; accept ada; reply ada m1; create ada m1 shed; accept a1; ask a1;"
    " finish a1; human_answer a1.1; accept a1; ask a1; finish a1; hear a1; hear a1; create ada m1; stop ada a2;"
    " accept a2; cancel a2; hear a2; hear a2; hear a2; hear a2; hear a2; create ada m1; request ada a3 next-turn"
)
COPY = (
    "CREATE TEMP TABLE c AS SELECT * FROM {0} WHERE {1} LIMIT 1; UPDATE c SET id = 1; INSERT INTO {0} SELECT * FROM c"
)
DAMAGE = [
    "UPDATE assignments SET holds_slot = 0",
    "DROP INDEX assignments_one_key_holder; CREATE TEMP TABLE c AS SELECT * FROM assignments WHERE holds_slot;"
    + "UPDATE c SET id = id + 1000; INSERT INTO assignments SELECT * FROM c;" * 32,
    "DROP INDEX intents_one_in_flight; UPDATE intents SET state = 'sending' WHERE state = 'pending'",
    "UPDATE intents SET unfinished = 0",
    "UPDATE assignments SET turn = 1",
    "UPDATE assignments SET state = 'stopping' WHERE state = 'starting'",
    COPY.format("events", "label = 'stopped'"),
    "UPDATE assignments SET key = 'shed'",
    "DELETE FROM events WHERE kind = 'notice'",
    "DELETE FROM intents WHERE unfinished",
    "UPDATE assignments SET state = 'idle' WHERE state = 'starting'",
    "DROP INDEX asks_one_unsettled; UPDATE asks SET state = 'open'",
    "UPDATE asks SET state = 'answered'",
    "UPDATE asks SET state = 'withdrawn' WHERE state = 'open'",
    "UPDATE intents SET answer_to = (SELECT max(id) FROM asks), session = (SELECT max(session) FROM asks)"
    " WHERE state = 'pending'",
    "UPDATE orchestrators SET state = 'idle'",
    "DELETE FROM events WHERE kind = 'request'",
    "UPDATE admissions SET lane = NULL",
    "UPDATE bots SET removed = 1",
    "UPDATE admissions SET state = 'backoff'",
    "UPDATE admissions SET state = 'needs-repair'",
    "INSERT INTO calls (owner, kept, id, digest, tool, arguments, result) SELECT id, 0, 1, x'00', '', '', ''"
    " FROM admissions; UPDATE admissions SET state = 'handled'",
    "UPDATE admissions SET scope = 7",
    "UPDATE outbox SET state = 'backoff'",
    "UPDATE assignments SET held_key = NULL",
    "UPDATE asks SET unsettled = 0",
    "DELETE FROM events WHERE kind = 'message'",
    "UPDATE outbox SET queued = 0",
    "DROP INDEX outbox_one_in_flight;" + COPY.format("outbox", "1"),
    "DROP TRIGGER events_never_change; UPDATE events SET reply_to = NULL",
    "DROP TRIGGER events_never_change; UPDATE events SET kind = 'message', actor_kind = 'bot', hops = 9",
    "UPDATE chains SET requests = 201",
    "UPDATE journal SET seq = -seq",
]


def damaged(sql):
    world = Model()
    for step in BUSY.split("; "):
        assert world.can(step), step
        world.do(step)
    world.kernel.store.connection.execute(sql)
    world.kernel.store.forget()
    return world.kernel


def test_each_query_finds_its_damage():
    found = set()
    for sql in DAMAGE:
        kernel = damaged(sql)
        assert list(breaches(kernel)), sql
        found |= {(breach.invariant, breach.problem) for breach in breaches(kernel)}
    declared = {(each.number, each.problem) for module in kernel.modules for each in module.invariants}
    assert declared - found == set()


def test_a_breach_names_its_row_and_no_more_rows_than_asked():
    kernel = damaged("UPDATE admissions SET lane = NULL")
    [breach] = breaches(kernel, limit=1)
    assert str(breach) == f"i{kernel.store.value('SELECT min(id) FROM admissions')} is not queued as its state says"


async def test_a_profile_that_a_host_wrote_through_crashes_has_none(harness):
    async def orchestrator(turn):
        for item in turn.items:
            if isinstance(item, Message):
                await turn.call(CreateAssignment(item.text, cause=item.id))
            elif isinstance(item, Ask):
                await turn.call(SendAssignmentRequest(item.session_id, "blue", answer_to=item.id))
            elif isinstance(item, Report):
                await turn.call(Reply(item.id, item.text))

    async def assignment(turn):
        asks = turn.items[-1].answer_to is None
        await turn.call(ReportToOrchestrator("blocked" if asks else "completed", "Colour", expects_reply=asks))

    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    for commits in range(8):
        await harness.host.send_dm("ada", "Paint", sender="sam")
        harness.crash_after(commits=commits)
        await harness.settle()
    with closing(Reader(harness.folder)) as reader, reader.snapshot() as kernel:
        assert kernel.store.value("SELECT count() FROM assignments") == 8
        assert list(breaches(kernel)) == []


@pytest.mark.parametrize("code", ["import botharness.invariants", "from botharness.testing import VirtualClock"])
def test_what_needs_no_extra_imports_none(code):
    script = f"{code}; import sys; sys.exit(any(name in sys.modules for name in ('hypothesis', 'pytest')))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
