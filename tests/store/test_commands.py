"""Commands on a store of toy rows, against a dict that is copied before each one."""

from contextlib import closing, suppress
from copy import deepcopy
from random import Random

import apsw
import pytest
from attrs import define

from botharness import Refused
from botharness.store.database import Format
from botharness.store.store import SCHEMA, Cache, Store
from botharness.store.tables import Table

TOYS = """
CREATE TABLE tickets (id INTEGER PRIMARY KEY, step TEXT, bot INTEGER, open INTEGER);
CREATE UNIQUE INDEX one_served ON tickets (bot) WHERE step = 'served';
CREATE VIEW every_ticket AS SELECT id FROM tickets;
CREATE TABLE later (n INTEGER);
CREATE TABLE at_once (n INTEGER);
"""
MOVES = [(("waiting",), "served"), (("served",), "waiting"), (("waiting", "served"), "done")]


@define
class Ticket:
    derived = ("open",)

    id: int
    bot: int
    step: str = "waiting"

    @property
    def open(self):
        return self.step != "done"


class Desk:
    """Each step does one thing to the store, and the same to `expected`."""

    def __init__(self, store, random):
        self.store, self.random = store, random
        self.tickets = Table(store, "tickets", Ticket, {}, {})
        self.later = store.buffer("later")
        self.count = Cache(store, "SELECT count() FROM at_once WHERE n = ?", lambda rows: rows[0][0])
        self.expected = {"tickets": {}, "later": [], "at_once": []}

    def of_bot(self, bot, *states):
        return [id for id, (owner, state) in self.expected["tickets"].items() if owner == bot and state in states]

    def issue(self, bot):
        id = self.tickets.insert(Ticket(self.store.next_id(), bot)).id
        self.expected["tickets"][id] = bot, "waiting"

    def move(self, bot):
        sources, dest = self.random.choice(MOVES)
        if (ids := self.of_bot(bot, *sources)) and not (dest == "served" and self.of_bot(bot, "served")):
            id = self.random.choice(ids)
            self.tickets[id].step = dest
            self.expected["tickets"][id] = bot, dest

    def delete(self, bot):
        self.store.all("DELETE FROM tickets WHERE bot = ? AND NOT open", (bot,))
        for id in self.of_bot(bot, "done"):
            del self.expected["tickets"][id]

    def note_later(self, bot):
        self.later.defer("INSERT INTO later VALUES (?)", (bot,))
        self.expected["later"].append((bot,))

    def note_at_once(self, bot):
        self.store.all("INSERT INTO at_once VALUES (?)", (bot,))
        self.expected["at_once"].append((bot,))

    def look(self, bot):
        id = self.store.last_id - self.random.randrange(9)
        assert self.count[bot] == self.expected["at_once"].count((bot,))
        row = self.tickets.get(id)
        assert (row and (row.bot, row.step)) == self.expected["tickets"].get(id)

    def query(self, bot):
        table = self.random.choice(["later", "at_once"])
        assert self.store.all(f"SELECT n FROM {table}") == self.expected[table]
        assert self.expected["tickets"] == {
            row[0]: row[1:] for row in self.store.all("SELECT id, bot, step FROM tickets")
        }

    def steps(self, refused):
        steps = {self.issue: 4, self.move: 30, self.note_later: 4, self.note_at_once: 1, self.look: 8, self.query: 1}
        steps[self.delete] = 1
        for step in self.random.choices(list(steps), list(steps.values()), k=self.random.randrange(6)):
            step(self.random.randrange(2))
        if refused:
            self.tickets.draft(Ticket(self.store.next_id(), 0))  # As a request is made, and then not admitted.
            raise Refused("toy", "Not now.")

    def transact(self):
        self.store.begin()
        for _ in range(self.random.randrange(12)):
            before, refused = deepcopy(self.expected), self.random.random() < 0.3
            with suppress(Refused):
                self.store.apply(self.steps, refused)
            self.expected = before if refused else self.expected
        self.store.flush()
        self.store.commit()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "toys.db", Format(1, (SCHEMA + TOYS,)), float, lambda: 100)) as store:
        yield store


@pytest.mark.parametrize("seed", range(10))
def test_each_command_is_seen_whole_by_those_after_it_or_leaves_no_trace(store, seed):
    desk = Desk(store, Random(seed))

    for _ in range(150):
        desk.transact()
        desk.query(0)


def test_row_takes_a_unique_place_that_one_changed_after_it_gave_up(store):
    tickets = Table(store, "tickets", Ticket, {}, {})
    first, second, third = (tickets.draft(Ticket(id, 0)) for id in (1, 2, 3))
    first.step = "served"
    store.flush()

    second.step = "waiting"
    first.step = "done"
    second.step = "served"

    assert store.all("SELECT step FROM tickets") == [("done",), ("served",)]
    third.step = "served"
    with pytest.raises(apsw.ConstraintError):
        store.flush()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count() FROM TICKETS",
        'select count(ID) from main."Tickets"',
        "SELECT count() FROM every_ticket",
        "WITH found AS (SELECT id FROM every_ticket) SELECT max(id) FROM found",
        "SELECT EXISTS (SELECT 1 FROM [tickets]);",
    ],
)
def test_query_sees_a_waiting_write_however_it_names_the_table(store, query):
    Table(store, "tickets", Ticket, {}, {}).insert(Ticket(1, 0))

    assert store.value(query) == 1


def test_cache_is_emptied_by_a_write_that_a_trigger_makes(store):
    store.all("CREATE TRIGGER echo AFTER INSERT ON later BEGIN INSERT INTO at_once VALUES (new.n); END")
    rows = Cache(store, "SELECT n FROM AT_ONCE", list)
    assert rows[()] == []

    store.all("INSERT INTO later VALUES (7)")

    assert rows[()] == [(7,)]


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("UPDATE tickets SET step = 'done'", "No statement may insert into tickets or update it"),
        ("INSERT INTO tickets (id) VALUES (9)", "No statement may insert into tickets or update it"),
        ("COMMIT", "alone begins and ends transactions"),
        ("SELECT 1; DELETE FROM tickets", "one statement at a time"),
    ],
)
def test_statement_that_would_go_behind_the_stores_back_is_not_run(store, statement, why):
    Table(store, "tickets", Ticket, {}, {}).insert(Ticket(1, 0))

    with pytest.raises(ValueError, match=why):
        store.all(statement)

    assert store.all("SELECT id, step FROM tickets") == [(1, "waiting")]
