"""Calls, commands and engine events that are malformed, or name what is not theirs. Each move makes all of its kind."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .... import tools
from ....engines.protocol import Accepted, Outcome, RunEnded, StepStarted, ToolCall, TurnEnded, TurnStarted
from ....memory import MemoryRepository
from ....modules.messaging.posts import Post
from ....providers.protocol import Capabilities
from ....values.items import Actor, ActorKind, RevisionKind
from ..engine import SimulatedSession
from ..jobs import NamedJob
from ..oracles.reach import may_read, seat_of
from ..oracles.refusals import NOBODY
from ..snapshots import number
from ..steps import move
from ..world import SAM, World
from .assignments import ARTIFACT
from .messaging import ACCOUNT, CHANNEL

UNKNOWN = 999
EVE = Actor("eve", ActorKind.HUMAN)


def _wrong_ids(prefix: str, right: Iterable[int], others: Iterable[int]) -> list[str]:
    """The latest two of the `others` that are not `right`; an unknown id; and a right one under another prefix."""
    right = list(right)
    wrong = [id for id in others if id not in right][-2:]
    return [*(f"{prefix}{id}" for id in (*wrong, UNKNOWN)), *(f"b{id}" for id in right[-1:])]


def _misnamed_calls(world: World, session: SimulatedSession) -> Iterator[tools.Tool[Any]]:
    db, bot, item = world.db, world.bot_of(session), session.items[0]
    seat = seat_of(db, db.sessions[number(session.id)])

    def own(table: str, column: str = "id") -> list[int]:
        rows = [row for row in db.rows(table) if row.bot == bot]
        return [getattr(row, column) for row in rows if getattr(row, "scope", seat.scope) == seat.scope]

    for id in _wrong_ids("e", own("admissions", "event"), [*db.events, *(row.event for row in db.admissions.values())]):
        yield from (tools.Reply(id, "Done"), tools.InboxRead(id), tools.InboxDecide(id, "ignored"))
        yield from (tools.ReadArtifact(id, ARTIFACT), tools.CreateAssignment("Paint", cause=id))
        yield from (tools.ReadAttachment(id, "plan.txt"), tools.SendDm(SAM.id, "Look", id))
        yield tools.ChannelSend(CHANNEL, "News", id)
    for id in _wrong_ids("s", own("assignments"), [number(session.id), *db.assignments]):
        yield from (
            tools.SendAssignmentRequest(id, "More", cause=item),
            tools.InspectAssignment(id),
            tools.StopAssignment(id),
        )
    for target in own("assignments")[-2:]:
        asks = [row.id for row in db.asks.values() if row.session == target]
        for id in _wrong_ids("e", asks, [number(item), *sorted(db.asks, key=lambda id: db.asks[id].unsettled)]):
            yield tools.SendAssignmentRequest(f"s{target}", "Blue", answer_to=id, cause=item)
    for id in _wrong_ids(
        "g", [id for id in own("grants") if not db.grants[id].revoked], [*db.service_grants, *db.grants]
    ):
        yield tools.CreateAssignment("Paint", cause=item, workspace=id)
    near = [id for id in own("bot_members", "conversation") if may_read(db, seat, db.conversations[id])]
    for id in _wrong_ids("c", near, db.conversations):
        yield from (tools.ChannelRead(id), tools.ChannelSend(id, "News", item))


def _malformed_calls(world: World, session: SimulatedSession) -> Iterator[tools.Tool[Any]]:
    if session.is_assignment:
        yield from (
            tools.ReportToOrchestrator(state, "Why?", expects_reply=True) for state in ("progress", "completed")
        )
        yield from (tools.InboxList(), tools.ChannelRead(CHANNEL))
        return
    item, asks = session.items[-1], [row for row in world.db.asks.values() if row.unsettled]
    yield from (tools.ReportToOrchestrator("completed", "Done"), tools.InboxDecide(item, "handled", "capacity"))
    yield from (tools.CreateAssignment(" ", cause=item), tools.CreateAssignment("Paint", cause=item, model="huge"))
    yield from (tools.InboxList(limit=0), tools.ListAssignments(cursor="stale"), tools.ChannelRead(None))
    yield from (tools.SendDm(NOBODY, "Look", item), tools.ChannelSend(CHANNEL, "News", item, mentions=(NOBODY,)))
    yield from (tools.ReadArtifact(item, "secret.txt"), tools.ReadAttachment(item, "secret.txt"))
    yield from (tools.SendAssignmentRequest(f"s{ask.session}", "Blue", "context-update", f"e{ask.id}") for ask in asks)


def _misnamed_commands(world: World) -> Iterator[tuple[Any, ...]]:
    db, bots = world.db, world.bots()
    yield from (("posts.send_dm", NOBODY, Post(SAM, "Hello")), ("orchestrators.abort_turn", SAM.id, NOBODY))
    yield from (("assignments.answer", SAM, id, "Red") for id in _wrong_ids("e", db.asks, db.events))
    yield from (
        ("assignments.stop_assignment", SAM.id, None, id) for id in _wrong_ids("s", db.assignments, db.sessions)
    )
    for row in db.rows("assignments")[-2:]:
        yield from (
            ("assignments.stop_assignment", SAM.id, bot, f"s{row.id}") for bot in bots if db.bot(bot).id != row.bot
        )
    closed = [f"e{UNKNOWN}", f"l{UNKNOWN}"]
    for prefix, table in (("i", "admissions"), ("d", "intents"), ("o", "outbox")):
        ids = [
            row.id
            for row in db.rows(table)
            if row.state not in ("needs-repair", "halted", "uncertain", "unknown-outcome", "refused")
        ]
        closed += [f"{prefix}{id}" for id in (*ids[-2:], UNKNOWN)]
    yield from (("kernel.decide", SAM.id, id, ruling) for id in closed for ruling in ("retry", "dismiss"))
    yield from (("grants.revoke", SAM.id, id) for id in _wrong_ids("g", db.grants, db.service_grants))
    yield from (("accounts.revoke", SAM.id, id) for id in _wrong_ids("g", db.service_grants, db.grants))
    said = [event.id for event in db.events.values() if event.actor_id == SAM.id and event.kind == "message"]
    yield from (("revisions.revise_own", SAM, id, RevisionKind.RECALL, "") for id in _wrong_ids("e", said, db.events))
    yield from (("revisions.revise_own", EVE, f"e{id}", RevisionKind.EDIT, "Mine") for id in said[-1:])
    for place in (row for row in db.conversations.values() if row.kind == "channel"):
        there = [event.id for event in db.events.values() if (event.conversation, event.kind) == (place.id, "message")]
        yield from (("posts.post", CHANNEL, Post(SAM, "Yes"), id) for id in _wrong_ids("e", there, db.events))
        yield from (
            ("posts.post", CHANNEL, post, None) for post in (Post(EVE, "Hi"), Post(SAM, "Hi", mentions=(EVE.id,)))
        )
    for owner in (db.bots[row.bot] for row in db.accounts.values() if not db.bots[row.bot].removed):
        yield from (("accounts.bind", ACCOUNT, bot, Capabilities()) for bot in bots if bot != owner.name)
    yield from (
        ("memories.attach", SAM.id, db.bots[row.bot].name, MemoryRepository("other", Path())) for row in db.memories
    )


def _stray_events(world: World, session: SimulatedSession) -> Iterator[tuple[Any, ...]]:
    db, own = world.db, world.db.sessions[number(session.id)].orchestrator
    theirs = [f"d{row.id}" for row in db.rows("intents") if f"s{row.session}" != session.id and row.unfinished][-2:]
    theirs += [f"d{row.turn}" for row in db.assignments.values() if row.turn and f"s{row.id}" != session.id]
    theirs += [f"t{row.turn}" for row in db.orchestrators.values() if row.busy and row.id != own]
    for id in (*theirs, f"d{UNKNOWN}"):
        events = Accepted(session.id, id), TurnStarted(session.id, (id,)), StepStarted(session.id, id, (id,))
        yield from (
            ("router.feed", each)
            for each in (*events, TurnEnded(session.id, id, Outcome.ERROR), RunEnded(session.id, id))
        )
        yield "router.refused", session.id, id, "No room"


class MistakeMoves(World):
    """The moves that must all be refused, or change nothing."""

    @move(lambda world: [name for name, _ in world.turns(assignment=False)], weight=0.6)
    def misname(self, bot: str) -> None:
        """{bot} calls its tools with ids that are unknown, of the wrong kind, or are another's."""
        self._call_all(self.session(bot), _misnamed_calls(self, self.session(bot)))

    @move(lambda world: [name for name, _ in world.turns()], weight=0.2)
    def garble(self, who: str) -> None:
        """{who} calls tools that it lacks, and others with arguments that they do not take."""
        session = self.session(who)
        self._call_all(session, _malformed_calls(self, session), ("reply", {"colour": "blue"}), ("sing", {}))

    @move(lambda world: [""] if world.bots() else [], weight=0.1)
    def miscommand(self) -> None:
        """Humans name what is unknown, of the wrong kind or not theirs, and decide repairs that are not open."""
        self.submit(
            *(NamedJob(work, tuple(args), awaited=True, actor=SAM.id) for work, *args in _misnamed_commands(self))
        )

    @move(lambda world: [name for name, _ in world.sessions()], weight=0.1)
    def stray(self, who: str) -> None:
        """The engine tells of deliveries to {who} that are unknown, or are another Session's."""
        session = self.session(who)
        self.submit(
            *(NamedJob(work, tuple(args), session.id, late=True) for work, *args in _stray_events(self, session))
        )

    def _call_all(self, session: SimulatedSession, calls: Iterable[tools.Tool[Any]], *raw: tuple[str, object]) -> None:
        said = [*((call.tool_name, call.arguments()) for call in calls), *raw]
        made = (ToolCall(session.id, session.turn or "", name, arguments) for name, arguments in said)
        news, session.news = session.news, []
        self.submit(*news, *(NamedJob("router.call", (call,), session.id, awaited=True) for call in made))
