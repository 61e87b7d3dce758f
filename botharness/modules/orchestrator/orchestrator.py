"""The row behind the orchestrator machine. That of scope 0 has its bot's id."""

from typing import TYPE_CHECKING, Any, ClassVar

from attrs import define

from ...engines.protocol import Delivery, Primitive, Role
from ...errors import Refused
from ...kernel.effects import Cancel
from ...kernel.rows import Outline, Row
from ...machines.admission import CRASH, DELIVERING, FAIL, OBSERVED, RETRYING
from ...machines.host import STARTS_TURNS
from ...machines.orchestrator import IDLE, ORCHESTRATOR, QUEUED, RETIRED, STARTING, OrchestratorModel, TurnRef
from ...values import ids
from ...values.items import Message
from ..assignments.directory import Directory
from ..inbox.admission import Admission
from ..inbox.inputs import Input
from ..registry.sessions import Session

if TYPE_CHECKING:
    from .runtime import Orchestrators

MAX_TAKEN = 200
"""The items of one turn, with those that it reads. Each is left a copy of the turn's calls if the turn fails."""

_RUNNING = "SELECT 1 FROM orchestrators WHERE busy"
_QUEUED = "SELECT 1 FROM orchestrators WHERE place IS NOT NULL"
_NEXT_PLACE = (
    "SELECT 1 + coalesce((SELECT max(place) FROM orchestrators WHERE place IS NOT NULL AND bot = ?),"
    " (SELECT min(place) FROM orchestrators WHERE place IS NOT NULL), 0)"
)


@define(kw_only=True)
class Orchestrator(Row, OrchestratorModel):
    """The Orchestrator of one scope of a bot, and the turn that it has open.

    `holds` lists the admissions of that turn, and `chars` is their size. `root` is that of the first. `place` orders
    the queue. `caught_up` is its last finished turn, which was shown the cross-posts before it. In scope 0, `renewed`
    is the latest Session at the last renewal, which ended those of all the bot's scopes.
    """

    lifecycle = ORCHESTRATOR
    table_name = "orchestrators"
    prefix = ids.BOT
    derived = ("busy",)
    outline = Outline(
        span="orchestrator turn",
        rests=(IDLE, QUEUED, RETIRED),
        awaits={QUEUED: "waiting for one of the other turns to end"},
        detours=(QUEUED,),
        routine=("wake", "dequeue", "start_turn", "start_step", "end_step", "finish"),
        outlives_stories=True,
    )
    module: ClassVar["Orchestrators"]

    scope: int = 0
    session: int | None = None
    expired: bool = False
    turn: int | None = None
    step: int | None = None
    recovery: bool = False
    holds: str = ""
    chars: int = 0
    place: int | None = None
    caught_up: int = 0
    renewed: int = 0

    @property
    def busy(self) -> bool:
        return self.state not in (IDLE, QUEUED, RETIRED)

    @property
    def has_current_session(self) -> bool:
        """Whether its next turn will go on in the Session that it has."""
        return not self.expired and (self.session or 0) > self.module.orchestrators[self.bot].renewed

    @property
    def turn_id(self) -> str:
        return f"{ids.TURN}{self.turn}"

    def admissions(self) -> list[Admission]:
        return self.module.inbox.admissions.each(map(int, self.holds.split()))

    def seen(self) -> list[Admission]:
        """What this turn has observed, whether or not it has since decided on it."""
        return [admission for admission in self.admissions() if admission.state != DELIVERING]

    def read(self, admission: Admission) -> None:
        """Observe an item by an explicit read. It belongs to this turn from now on."""
        admission.fire("read")
        self._witness(admission.event)
        if admission.state == OBSERVED and str(admission.id) not in self.holds.split():
            if len(self.holds.split()) >= MAX_TAKEN:
                raise Refused("turn-full", f"This turn has taken in {MAX_TAKEN} items. End it; the rest can wait.")
            self.holds += f" {admission.id}"

    def record(self, trigger: str, source: str, payload: Any) -> None:
        if self.state == STARTING != source:
            return  # Which work a turn is for is not known until its items are chosen, so `deliver_turn` journals it.
        if source in (IDLE, QUEUED):  # Its last turn's story is over, and may have been pruned.
            self.root = self.module.inbox.inputs.first_due(self.bot, self.scope).root if trigger == "wake" else None
        Row.record(self, trigger, source, payload)

    # Guards

    def host_starts_turns(self) -> bool:
        return self.module.kernel.life.state in STARTS_TURNS

    def has_due_items(self) -> bool:
        return self.module.inbox.inputs.is_due(self.bot, self.scope)

    def has_room(self) -> bool:
        return not self.store.all(f"{_RUNNING} UNION ALL {_QUEUED} LIMIT 1 OFFSET ?", (self.module.max_turns - 1,))

    def has_free_turn(self) -> bool:
        return not self.store.all(f"{_RUNNING} LIMIT 1 OFFSET ?", (self.module.max_turns - 1,))

    def has_step_items(self) -> bool:
        # A message may answer what another scope has just said here, so it waits for the turn that shows both.
        is_waiting = not self.recovery and bool(self._step_input())
        return is_waiting and not self.module.cross_posts.since(self.bot, self.scope, self.turn or 0)

    def is_current_turn(self, turn: TurnRef) -> bool:
        return turn.id == self.turn_id

    def is_current_step(self, step: TurnRef) -> bool:
        return step.id == f"{ids.TURN}{self.step}"

    def gave_way(self, turn: TurnRef) -> bool:
        return any(self.module.inbox.refused_work.was_refused(item.id, turn.code) for item in self.admissions())

    # Actions

    def join_queue(self) -> None:
        """Go behind the bot's other scopes, or else just behind the head. So bots take turns, however many wait."""
        self.place = self.store.value(_NEXT_PLACE, (self.bot,))

    def leave_queue(self) -> None:
        self.place = None

    def deliver_turn(self) -> None:
        runtime = self.module
        input = runtime.inbox.inputs.for_turn(self.bot, self.scope)
        first = input[0][0]
        self.turn, self.recovery, self.root = self.store.next_id(), first.state == RETRYING, first.root
        Row.record(self, *(("dequeue", QUEUED) if self.place else ("wake", IDLE)), None)
        if not self.has_current_session:
            bot, has_memory = runtime.bots[self.bot], bool(runtime.memories.of_bot(self.bot))
            self.session, self.expired = self.store.next_id(), False
            settings: dict[str, Any] = {"model": bot.model, "instructions": bot.instructions, "orchestrator": self.id}
            runtime.sessions.records.insert(Session(self.session, bot.id, Role.ORCHESTRATOR, has_memory, **settings))
            # After a change of scope, it may have open asks that came to another Orchestrator.
            for ask in runtime.kernel[Directory].asks_of_scope(self.bot, self.scope):
                self._witness(ids.number_in(ask.id))
        posted = runtime.cross_posts.since(self.bot, self.scope, self.caught_up)
        delivery = self._claim(self.turn, Primitive.FOLLOWUP, input, posted)
        self.store.effects.append(runtime.snapshots.deliver(self.session or 0, self.scope, delivery))

    def deliver_step(self) -> None:
        self.step = self.store.next_id()
        self.module.steers[self.id] = self._claim(self.step, Primitive.STEER, self._step_input())

    def observe_items(self) -> None:
        for admission in self.admissions():
            if admission.state == DELIVERING:
                admission.fire("observe")

    def finish_items(self) -> None:
        self._close_turn("finish")

    def catch_up(self) -> None:
        self.caught_up = self.turn or 0

    def return_items(self) -> None:
        self._close_turn("give_way")

    def fail_items(self, turn: TurnRef) -> None:
        self._close_turn(FAIL, turn.reason)

    def crash_items(self) -> None:
        self._close_turn(CRASH, "its turn was cut off again and again")

    def abort_items(self) -> None:
        self._close_turn("abort")

    def look_again(self) -> None:
        self.module.inbox.dirty[self.bot, self.scope] = None

    def cancel_turn(self) -> None:
        self.store.effects.append(Cancel(f"{ids.SESSION}{self.session}", 0.0, self.turn_id))

    def discard_inbox(self) -> None:
        """Scope 0 retires last, and takes along the items of any scope that never had a turn."""
        for admission in self.module.inbox.unfinished(self.bot, self.scope or None):
            admission.fire("discard")

    def expire_session(self) -> None:
        self.expired = True

    def expire_every_session(self) -> None:
        self.renewed = self.module.sessions.last_id()

    def _witness(self, event: int) -> None:
        self.module.witnesses.note_event(self.id, self.module.events[event])

    def _step_input(self) -> Input:
        return self.module.inbox.inputs.for_step(self.bot, self.scope, len(self.holds.split()), self.chars)

    def _claim(self, id: int, primitive: Primitive, input: Input, posted: tuple[Message, ...] = ()) -> Delivery:
        items, returning = [], []
        for admission, item in input:
            admission.fire("claim")
            self._witness(admission.event)
            self.holds += f" {admission.id}"
            self.chars += len(item.preview)
            items.append(item)
            if admission.has_calls:
                returning.append(admission.id)
        for message in posted:
            self._witness(ids.number_in(message.id))
        committed = self.module.kernel.ledger.committed(returning) if returning else ()
        return Delivery(f"{ids.TURN}{id}", primitive, tuple(items), bool(self.recovery), committed, posted)

    def _close_turn(self, trigger: str, *reason: str) -> None:
        """Let each item go its way, and leave the turn's calls with those that will come back."""
        ledger, admissions, turn = self.module.kernel.ledger, self.admissions(), self.turn or 0
        for admission in admissions:
            admission.fire(trigger, *reason)
            self.module.inbox.refused_work.drop(admission.id)
            if admission.lane is not None:
                # A finished turn is done with its other roots; an equal call for them later is a new one.
                done = {other.root for other in admissions} - {admission.root} if trigger == "finish" else set()
                admission.has_calls |= ledger.keep(turn, admission.id, done)
        ledger.drop(turn)
        self.holds, self.chars = "", 0
