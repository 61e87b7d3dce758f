"""Assignments: what their Orchestrators, their own agents and Humans do to them."""

from collections.abc import Iterator
from typing import Any

from ....tools import (
    ChannelRead,
    CreateAssignment,
    InspectAssignment,
    ListAssignments,
    ReportToOrchestrator,
    SendAssignmentRequest,
    StopAssignment,
)
from ....values import ids
from ....values.items import RequestMode
from ..steps import Options, move
from ..world import MODEL, SAM, World

RECENT = 3
ARTIFACT = "notes.md"


def causes(world: World) -> Iterator[str]:
    """Each Orchestrator in a turn, with each item of that turn."""
    for name, session in world.turns(assignment=False):
        yield from (f"{name} {world.name(item)}" for item in dict.fromkeys(session.items))


def _creates(world: World) -> Iterator[str]:
    for cause in causes(world):
        yield from (cause, f"{cause} shed")
    yield from (name for name, _ in world.turns(assignment=False))


def _targets(world: World) -> Iterator[str]:
    """Each Orchestrator in a turn, with each Assignment that is recent or not stopped, its own or not."""
    rows = list(world.db.assignments.values())
    for name, _ in world.turns(assignment=False):
        yield from (f"{name} {world.name(row.id)}" for row in rows if row.state != "stopped" or row is rows[-1])


def _requests(world: World) -> list[str]:
    return [f"{target} {mode}" for target in _targets(world) for mode in (*RequestMode, "next-turn unnamed")]


def _asks(world: World) -> list[Any]:
    rows = list(world.db.asks.values())
    return [row for row in rows if row.unsettled or row in rows[-2:]]


def _answers(world: World) -> Iterator[str]:
    for name, session in world.turns(assignment=False):
        yield from (f"{name} {world.name(row.id)}" for row in _asks(world) if row.bot == world.bot_of(session))


def _working(*states: str) -> Options:
    return lambda world: [f"{name} {state}".strip() for name, _ in world.turns(assignment=True) for state in states]


def _repairs(world: World) -> Iterator[str]:
    """The open repairs, and a few that are closed or never were. `m1+` is the chain of `m1`."""
    if world.bots():
        db = world.db
        troubled = [row for row in db.intents.values() if row.notice]
        yield from (world.name(row.id) for row in troubled if row.state == "uncertain" or row in troubled[-RECENT:])
        failing = (row for row in db.admissions.values() if row.attempts > 1 or row.crashes > 8)
        yield from (world.name(row.id) for row in failing if row.state != "halted")
        yield from dict.fromkeys(f"{world.name(row.id)}+" for row in db.admissions.values() if row.state == "halted")
        yield from (world.name(row.id) for row in db.outbox.values() if row.state in ("unknown-outcome", "cancelled"))


class AssignmentMoves(World):
    """The moves of Assignments and repairs."""

    @move(_creates, weight=7)
    def create(self, bot: str, item: str = "", key: str = "") -> None:
        """{bot} creates an Assignment[ for {item}][ under the key "{key}"]."""
        cause = self.event_id(item) if item else None
        session = self.session(bot)
        grants = [f"{ids.GRANT}{row.id}" for row in self.db.grants.values() if row.bot == self.bot_of(session)]
        workspace = grants[-1] if grants else None
        self.call(session, CreateAssignment("Paint", cause=cause, continuity_key=key or None, workspace=workspace))

    @move(causes, weight=0.5)
    def create_equipped(self, bot: str, item: str) -> None:
        """{bot} creates an Assignment for {item} with a model, a dependency, Memory and its Channel."""
        memory = "read" if self.db.memories else None
        tool = CreateAssignment("Look", self.event_id(item), None, None, MODEL, ("paint",), memory, read_channel=True)
        self.call(self.session(bot), tool)

    @move(_requests, weight=6)
    def request(self, bot: str, assignment: str, mode: str, unnamed: str = "") -> None:
        """{bot} sends {assignment} a {mode} request[, with its cause {unnamed}]."""
        session = self.session(bot)
        cause = None if unnamed else session.items[0]
        self.call(session, SendAssignmentRequest(self._id(assignment), "More", mode, cause=cause))

    @move(_answers, weight=5)
    def answer(self, bot: str, ask: str) -> None:
        """{bot} answers the ask {ask}."""
        session_id = f"{ids.SESSION}{self.db.named('asks', ask).session}"
        self.call(self.session(bot), SendAssignmentRequest(session_id, "Blue", answer_to=self.event_id(ask)))

    @move(_targets, weight=0.8)
    def stop(self, bot: str, assignment: str) -> None:
        """{bot} stops {assignment}."""
        self.call(self.session(bot), StopAssignment(self._id(assignment)))

    @move(_targets, weight=0.3)
    def inspect(self, bot: str, assignment: str) -> None:
        """{bot} inspects {assignment}."""
        self.call(self.session(bot), InspectAssignment(self._id(assignment)))

    @move(lambda world: [name for name, _ in world.turns(assignment=False)], weight=0.2)
    def list_assignments(self, bot: str) -> None:
        """{bot} lists its Assignments."""
        self.call(self.session(bot), ListAssignments(limit=2))

    @move(_working("progress", "blocked", "completed", "failed"), weight=5)
    def report(self, assignment: str, state: str) -> None:
        """{assignment} reports {state}."""
        self.call(self.session(assignment), ReportToOrchestrator(state, "So far", artifacts=(ARTIFACT,)))

    @move(_working(""), weight=0.3)
    def report_at_length(self, assignment: str) -> None:
        """{assignment} reports progress in a text that spills, and with no artifact."""
        self.call(self.session(assignment), ReportToOrchestrator("progress", "." * 2049))

    @move(_working(""), weight=0.2)
    def read_source(self, assignment: str) -> None:
        """{assignment} reads the conversation that its work came from."""
        self.call(self.session(assignment), ChannelRead())

    @move(_working(""), weight=5)
    def ask(self, assignment: str) -> None:
        """{assignment} asks a question."""
        self.call(
            self.session(assignment),
            ReportToOrchestrator("blocked", "Which colour?", expects_reply=True, artifacts=(ARTIFACT,)),
        )

    @move(lambda world: [world.name(row.id) for row in _asks(world) if world.bots()], weight=2)
    def human_answer(self, ask: str) -> None:
        """A Human answers the ask {ask}."""
        self.command("assignments.answer", SAM, self.event_id(ask), f"Red {len(self.db.intents)}")

    @move(lambda world: [world.name(id) for id in list(world.db.assignments)[-RECENT:] if world.bots()], weight=0.4)
    def human_stop(self, assignment: str) -> None:
        """A Human stops {assignment}."""
        self.command("assignments.stop_assignment", SAM.id, None, self._id(assignment))

    @move(lambda world: ["1", "2", "3"] if world.bots() else [], weight=0.5)
    def limit(self, to: str) -> None:
        """The limit is set to {to}."""
        self.command("kernel.configure", SAM.id, "assignment_limit", int(to))

    @move(_repairs, weight=3)
    def retry(self, repair: str) -> None:
        """A Human retries {repair}."""
        self.command("kernel.decide", SAM.id, self._repair_id(repair), "retry")

    @move(_repairs, weight=1)
    def dismiss(self, repair: str) -> None:
        """A Human dismisses {repair}."""
        self.command("kernel.decide", SAM.id, self._repair_id(repair), "dismiss")

    def _id(self, assignment: str) -> str:
        return f"{ids.SESSION}{self.db.named('assignments', assignment).id}"

    def _repair_id(self, name: str) -> str:
        if name.endswith("+"):
            return f"{ids.CHAIN}{self.db.named('events', name[:-1]).chain}"
        if "/" in name:
            return f"{ids.INTENT}{self.db.named('intents', name).id}"
        kind, table = (ids.OUTBOX, "outbox") if name[0] == "o" else (ids.ADMISSION, "admissions")
        return f"{kind}{self.db.named(table, name).id}"
