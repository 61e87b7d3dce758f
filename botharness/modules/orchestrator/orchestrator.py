"""The row behind the orchestrator machine. Its id is the bot's."""

from typing import TYPE_CHECKING, Any

from attrs import define, field

from ...engines.protocol import Delivery, Primitive, Role
from ...errors import Refused
from ...kernel.effects import Cancel
from ...machines.admission import DELIVERING, OBSERVED
from ...machines.orchestrator import ORCHESTRATOR, OrchestratorModel
from ...store.rows import Row
from ...values import ids
from ..inbox.admission import Admission
from ..inbox.inputs import Input
from ..registry.sessions import Session

if TYPE_CHECKING:
    from .runtime import Orchestrators

MAX_HELD = 200
"""With those that it reads. Each is left a copy of the turn's calls if the turn fails."""

SCHEMA = """
CREATE TABLE orchestrators (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER, session INTEGER,
    expired INTEGER NOT NULL, turn INTEGER, step INTEGER, recovery INTEGER NOT NULL, holds TEXT NOT NULL,
    chars INTEGER NOT NULL
) STRICT;
"""


@define(eq=False)
class Moment:
    """The cue of most triggers: which turn or step an event is about, and how it ended.

    At a step boundary, `delivery` comes back with what the step is given.
    """

    id: str
    reason: str | None = None
    code: str | None = None
    delivery: Delivery | None = None


@define(eq=False, kw_only=True)
class Orchestrator(Row, OrchestratorModel):
    """`holds` lists the admissions of the open turn, and `chars` is their size. `root` is that of the first."""

    lifecycle = ORCHESTRATOR

    runtime: "Orchestrators" = field(repr=False)
    session: int | None = None
    expired: bool = False
    turn: int | None = None
    step: int | None = None
    recovery: bool = False
    holds: str = ""
    chars: int = 0

    @property
    def turn_id(self) -> str:
        return f"{ids.TURN}{self.turn}"

    def admissions(self) -> list[Admission]:
        return self.runtime.inbox.admissions.each(map(int, self.holds.split()))

    def seen(self) -> list[Admission]:
        """What this turn has observed, whether or not it has since decided on it."""
        return [admission for admission in self.admissions() if admission.state != DELIVERING]

    def read(self, admission: Admission) -> None:
        """An explicit read. What it observes belongs to this turn from now on."""
        admission.fire("read")
        if admission.state == OBSERVED and str(admission.id) not in self.holds.split():
            if len(self.holds.split()) >= MAX_HELD:
                raise Refused("turn-full", f"This turn has taken in {MAX_HELD} items. End it; the rest can wait.")
            self.holds += f" {admission.id}"
            self.save()

    def record(self, trigger: str, source: str, cue: Any) -> None:
        self.runtime.note_phase(self)
        # Which work a wake is for is not known until its items are claimed, so `deliver_turn` journals it.
        if trigger != "wake":
            Row.record(self, trigger, source, cue)

    def refusal(self, code: str, cue: Any) -> Refused:
        return Refused(code, "This turn has ended or was aborted. Return now.")

    # Guards

    def is_held(self, cue: object) -> bool:
        return self.runtime.halted or bool(self.store.setting("paused"))

    def has_due_items(self, cue: object) -> bool:
        return self.runtime.inbox.inputs.is_due(self.bot)

    def has_step_items(self, cue: object) -> bool:
        return not self.recovery and bool(self._step_input())

    def is_current_turn(self, moment: Moment) -> bool:
        return moment.id == self.turn_id

    def is_current_step(self, moment: Moment) -> bool:
        return moment.id == f"{ids.TURN}{self.step}"

    def gave_way(self, moment: Moment) -> bool:
        return any(self.runtime.inbox.ledger.was_refused(item.id, moment.code) for item in self.admissions())

    # Actions

    def deliver_turn(self, cue: object) -> None:
        runtime = self.runtime
        returning = runtime.inbox.inputs.for_recovery(self.bot)
        input = returning or runtime.inbox.inputs.for_turn(self.bot)
        self.turn, self.recovery, self.root = self.store.next_id(), bool(returning), input[0][0].root
        Row.record(self, "wake", ORCHESTRATOR.initial, cue)
        if self.session is None or self.expired:
            bot, has_memory = runtime.registry.bots[self.bot], bool(runtime.registry.memories.of_bot(self.bot))
            self.session, self.expired = self.store.next_id(), False
            runtime.registry.sessions.add(
                Session(
                    self.session, bot.id, Role.ORCHESTRATOR, has_memory, model=bot.model, instructions=bot.instructions
                )
            )
        delivery = self._claim(self.turn, Primitive.FOLLOWUP, input)
        self.store.effects.append(runtime.registry.snapshots.deliver(self.session, delivery))

    def deliver_step(self, moment: Moment) -> None:
        self.step = self.store.next_id()
        moment.delivery = self._claim(self.step, Primitive.STEER, self._step_input())

    def observe_items(self, cue: object) -> None:
        for admission in self.admissions():
            if admission.state == DELIVERING:
                admission.fire("observe")

    def finish_items(self, cue: object) -> None:
        self._close_turn("finish")

    def return_items(self, cue: object) -> None:
        self._close_turn("give_way")

    def fail_items(self, moment: Moment) -> None:
        self._close_turn("fail", moment.reason)

    def crash_items(self, cue: object) -> None:
        self._close_turn("crash", "its turn was cut off again and again")

    def abort_items(self, cue: object) -> None:
        self._close_turn("abort")

    def cancel_turn(self, cue: object) -> None:
        self.store.effects.append(Cancel(f"{ids.SESSION}{self.session}", 0.0, self.turn_id))

    def discard_inbox(self, cue: object) -> None:
        for admission in self.runtime.inbox.unfinished(self.bot):
            admission.fire("discard")

    def expire_session(self, cue: object) -> None:
        self.expired = True

    def _step_input(self) -> Input:
        return self.runtime.inbox.inputs.for_step(self.bot, len(self.holds.split()), self.chars)

    def _claim(self, id: int, primitive: Primitive, input: Input) -> Delivery:
        items, returning = [], []
        for admission, item in input:
            admission.fire("claim")
            self.holds += f" {admission.id}"
            self.chars += len(item.preview)
            items.append(item)
            if admission.has_calls:
                returning.append(admission.id)
        committed = self.runtime.inbox.ledger.committed(returning) if returning else ()
        return Delivery(f"{ids.TURN}{id}", primitive, tuple(items), bool(self.recovery), committed)

    def _close_turn(self, trigger: str, reason: str | None = None) -> None:
        """Let each item go its way, and leave the turn's calls with those that will come back."""
        inbox, admissions, turn = self.runtime.inbox, self.admissions(), self.turn or 0
        for admission in admissions:
            admission.fire(trigger, reason)
            inbox.ledger.forget_refusals(admission.id)
            if admission.lane is not None:
                # A finished turn is done with its other roots; an equal call for them later is a new one.
                done = {other.root for other in admissions} - {admission.root} if trigger == "finish" else set()
                admission.has_calls |= inbox.ledger.keep(turn, admission.id, done)
                admission.save()
        inbox.ledger.drop(turn)
        self.holds, self.chars = "", 0
        inbox.stirred[self.bot] = None
