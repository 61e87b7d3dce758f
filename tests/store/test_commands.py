"""Commands on a store of toy rows, against a dict that is copied before each one."""

from contextlib import closing, suppress
from copy import deepcopy
from enum import StrEnum
from random import Random

import apsw
import pytest
from attrs import define

from botharness import Refused
from botharness.machines.lifecycle import Edge, Ignore, Lifecycle, Model
from botharness.store import shortlist
from botharness.store.database import Format
from botharness.store.rows import Row, Table
from botharness.store.store import SCHEMA, Store

TOYS = """
CREATE TABLE tickets (id INTEGER PRIMARY KEY, state TEXT, bot INTEGER, root INTEGER, open INTEGER);
CREATE UNIQUE INDEX one_served ON tickets (bot) WHERE state = 'served';
CREATE TABLE later (n INTEGER);
CREATE TABLE at_once (n INTEGER);
"""
Queue = StrEnum("Queue", "WAITING SERVED DONE")
OPEN = (Queue.WAITING, Queue.SERVED)
MOVES = [Edge("serve", "waiting", "served"), Edge("pause", "served", "waiting"), Edge("close", OPEN, "done")]


@define(eq=False, kw_only=True)
class Ticket(Row):
    lifecycle = Lifecycle(
        "ticket",
        states=Queue,
        initial=Queue.WAITING,
        final=Queue.DONE,
        model=Model,
        rules=[*MOVES, Ignore(("serve", "pause", "close"), Queue)],
    )
    derived = ("open",)

    def derive(self):
        return (self.state in OPEN,)


class Desk:
    """Each step does one thing to the store, and the same to `expected`."""

    def __init__(self, store, random):
        self.store, self.random = store, random
        self.tickets = Table(store, "tickets", Ticket)
        self.open = shortlist.Shortlist(self.tickets, "bot", "state", OPEN, where="open")
        self.add_later = store.inserts("later", "INSERT INTO later VALUES (?)")
        self.expected = {"tickets": {}, "later": [], "at_once": []}

    def of_bot(self, bot, *states):
        return [id for id, (owner, state) in self.expected["tickets"].items() if owner == bot and state in states]

    def issue(self, bot):
        self.open.add(self.tickets.new(id := self.store.next_id(), bot=bot, root=None))
        self.expected["tickets"][id] = bot, "waiting"

    def move(self, bot):
        edge = self.random.choice(MOVES)
        if (ids := self.of_bot(bot, *edge.sources)) and not (edge.dest == "served" and self.of_bot(bot, "served")):
            self.tickets[id := self.random.choice(ids)].fire(*edge.triggers)
            self.expected["tickets"][id] = bot, edge.dest

    def note_later(self, bot):
        self.add_later((bot,))
        self.expected["later"].append((bot,))

    def note_at_once(self, bot):
        self.store.all("INSERT INTO at_once VALUES (?)", (bot,))
        self.expected["at_once"].append((bot,))

    def look(self, bot):
        states, id = self.random.choice([OPEN, OPEN[:1], OPEN[1:]]), self.store.last_id - self.random.randrange(9)
        found = self.open.find(bot, states, 2, after=id - 20)
        assert [row.id for row in found] == [n for n in self.of_bot(bot, *states) if n > id - 20][:2]
        row = self.tickets.get(id)
        assert (row and (row.bot, row.state)) == self.expected["tickets"].get(id)

    def query(self, bot):
        table = self.random.choice(["later", "at_once"])
        assert self.store.all(f"SELECT n FROM {table}") == self.expected[table]
        assert self.expected["tickets"] == {
            row[0]: row[1:] for row in self.store.all("SELECT id, bot, state FROM tickets")
        }

    def steps(self, refused):
        steps = {self.issue: 4, self.move: 30, self.note_later: 4, self.note_at_once: 1, self.look: 8, self.query: 1}
        for step in self.random.choices(list(steps), list(steps.values()), k=self.random.randrange(6)):
            step(self.random.randrange(2))
        if refused:
            self.tickets.new(self.store.next_id(), bot=0, root=None)  # As a request is made, and then not admitted.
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
    with closing(Store(tmp_path / "toys.db", Format(1, (SCHEMA + TOYS,)), float, "SELECT 100")) as store:
        yield store


@pytest.mark.parametrize("few", [2, shortlist.FEW])
@pytest.mark.parametrize("seed", range(5))
def test_each_command_is_seen_whole_by_those_after_it_or_leaves_no_trace(store, monkeypatch, seed, few):
    monkeypatch.setattr(shortlist, "FEW", few)
    desk = Desk(store, Random(seed))

    for _ in range(150):
        desk.transact()
        desk.query(0)


def test_row_takes_a_unique_place_that_one_changed_after_it_gave_up(store):
    tickets = Table(store, "tickets", Ticket)
    first, second, third = (tickets.new(id, bot=0, root=None) for id in (1, 2, 3))
    first.fire("serve")
    store.flush()

    second.save()
    first.fire("close")
    second.fire("serve")

    assert store.all("SELECT state FROM tickets") == [("done",), ("served",)]
    third.fire("serve")
    with pytest.raises(apsw.ConstraintError):
        store.flush()
