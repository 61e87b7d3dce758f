"""Builds a large, valid profile quickly: `python -m tests.benchmarks.profiles FOLDER --events 1000000`.

A real Host plays one round trip for each bot. SQL then repeats those rows with their ids and times
shifted, since one counter numbers them all. Last, a Host leaves some asks open, as a live profile has.
"""

import argparse
import asyncio
import time
from contextlib import closing
from pathlib import Path

import apsw

from botharness import Ask, Host, LocalEngine, Message, Report
from botharness.kernel.kernel import DATABASE
from botharness.operations.access import reading
from botharness.testing.clock import VirtualClock
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest

BOTS = ("ada", "bea", "cyd", "dov")
DAYS = 100
"""The history is spread evenly over this many days, up to now."""

_IDS = {
    "events": "id cause root chain session reply_to about",
    "sessions": "id purpose source",
    "assignments": "id root request run turn report",
    "intents": "id root session request answer_to notice",
    "asks": "id root session failure human_response",
    "admissions": "id root event session revision",
    "chains": "id",
    "journal": "subject root",
}
_TIMES = ("at", "started_at", "ended_at", "updated_at")
_COPIES = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :copies)"


async def orchestrator(turn):
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Ask() if "wait" not in item.text:
                await turn.call(SendAssignmentRequest(session_id=item.session_id, text="blue", answer_to=item.id))
            case Report():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def assignment(turn):
    request = turn.items[-1]
    if request.answer_to is None:
        await turn.call(ReportToOrchestrator("blocked", f"{request.text}: which colour?", expects_reply=True))
    else:
        await turn.call(ReportToOrchestrator("completed", f"Painted it {request.text}."))


async def _play(folder, text, rounds, clock=None):
    """Returns the last id and the last journal line before these rounds."""
    async with Host.open(
        folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment), clock=clock
    ) as host:
        for bot in BOTS:
            await host.add_bot(bot)
        for n in range(rounds):
            await host.send_dm(BOTS[n % len(BOTS)], text, sender="sam")
            await host.idle()
    with reading(folder) as kernel:
        return kernel.highest_id(), kernel.journal.end()


def build(folder, *, events=0, assignments=0, open_asks=8):
    """A profile in `folder` with at least this many Source Events and Assignments."""
    folder, clock = Path(folder), VirtualClock(time.time() - DAYS * 86_400)
    # The first rounds make what is not repeated: the bots, their conversations and their Orchestrator Sessions.
    base, base_seq = asyncio.run(_play(folder, "Paint the gate", len(BOTS), clock))
    last, last_seq = asyncio.run(_play(folder, "Paint the shed", len(BOTS), clock))
    with closing(apsw.Connection(str(folder / DATABASE))) as db:
        db.execute("PRAGMA synchronous=OFF; PRAGMA cache_size=-400000").fetchall()
        each = db.execute("SELECT count() FROM events WHERE id > ?", (base,)).get
        copies = max(-(-events // each), -(-assignments // len(BOTS)), 1)
        shift = {"copies": copies, "base": base, "ids": last - base, "seconds": DAYS * 86_400 / (copies + 1)}
        with db:
            for table, columns in _IDS.items():
                key, after = ("seq", base_seq) if table == "journal" else ("id", base)
                names = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
                values = ", ".join(_shifted(name, columns.split(), last_seq - base_seq) for name in names)
                db.execute(f"CREATE TEMP TABLE model AS SELECT * FROM {table} WHERE {key} > {after} ORDER BY {key}")
                db.execute(f"{_COPIES} INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN model", shift)
                db.execute("DROP TABLE model")
            db.execute("UPDATE settings SET value = ? WHERE name = 'id_floor'", (last + copies * shift["ids"],))
    with closing(apsw.Connection(str(folder / "sessions.db"))) as log, log:
        session = "'s' || (substr(session, 2) + n * :ids)"
        new = "WHERE substr(session, 2) + 0 > :base"
        log.execute(
            f"{_COPIES} INSERT INTO deliveries SELECT {session}, 'd' || (substr(id, 2) + n * :ids)"
            f" FROM copies, deliveries {new};"
            f"{_COPIES} INSERT INTO log SELECT NULL, {session}, at + n * :seconds, kind, text FROM copies, log {new}",
            shift,
        )
    asyncio.run(_play(folder, "Paint the fence, but wait for me", open_asks))
    return folder


def _shifted(name, ids, lines):
    if name == "actor_id":
        return "iif(actor_kind = 'assignment', 's' || (session + n * :ids), actor_id)"
    if name in ids:
        return f"iif({name} > :base, {name} + n * :ids, {name})"
    return f"{name} + n * :seconds" if name in _TIMES else f"seq + n * {lines}" if name == "seq" else f'"{name}"'


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--assignments", type=int, default=0)
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists. Name a new folder.")
    build(options.folder, events=options.events, assignments=options.assignments)
