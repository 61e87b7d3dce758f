"""The row behind the admission machine."""

from enum import StrEnum
from typing import TYPE_CHECKING, Any

from attrs import define, field, frozen

from ...errors import Refused
from ...kernel.effects import Alarm, Unanswered
from ...kernel.events import Kind, SourceEvent
from ...machines.admission import (
    ADMISSION,
    DEFERRED,
    DELIVERING,
    HALTED,
    IGNORED,
    NEEDS_REPAIR,
    OBSERVED,
    PENDING,
    RETRYING,
    AdmissionModel,
)
from ...store.rows import Row
from ...values import ids
from .policy import Source, Wake

if TYPE_CHECKING:
    from .inbox import Inbox

BACKOFF_SECONDS = (1.0, 5.0)
MAX_CRASHES = 10
CRASHES_TOGETHER = 3
MAX_PASSES = 3
NOW = 0.0
"""The `due_at` of an item that is due. It is not a time, so setting the clock back cannot delay it."""

SCHEMA = """
CREATE TABLE admissions (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    event INTEGER NOT NULL, session INTEGER, source TEXT NOT NULL, policy_revision TEXT NOT NULL,
    revision INTEGER, repeats INTEGER NOT NULL,
    due_at REAL, held INTEGER NOT NULL, steers INTEGER NOT NULL, foldable INTEGER NOT NULL, fresh INTEGER NOT NULL,
    attempts INTEGER NOT NULL, crashes INTEGER NOT NULL, passes INTEGER NOT NULL, until_capacity INTEGER NOT NULL,
    recalled INTEGER NOT NULL, has_calls INTEGER NOT NULL, reason TEXT, deferral INTEGER NOT NULL,
    lane TEXT, alarm REAL, unit INTEGER, promised INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX admissions_by_event ON admissions (event, bot);
CREATE INDEX admissions_by_lane ON admissions (bot, lane) WHERE lane IS NOT NULL;
CREATE INDEX admissions_by_alarm ON admissions (alarm) WHERE alarm IS NOT NULL;
CREATE INDEX admissions_by_unit ON admissions (unit) WHERE unit IS NOT NULL;
CREATE INDEX admissions_deferred ON admissions (bot, deferral) WHERE lane = 'deferred';
CREATE INDEX admissions_promised ON admissions (promised) WHERE promised;
CREATE INDEX admissions_stuck ON admissions (lane) WHERE lane = 'capacity' OR lane = 'repair' OR lane = 'halted';
"""


class Lane(StrEnum):
    """What an unfinished admission is waiting for. It follows from the row, and is stored so that it can be indexed."""

    TURN = "turn"
    STEP = "step"
    RECOVERY = "recovery"
    DIGEST = "digest"
    HELD = "held"
    BACKOFF = "backoff"
    SILENT = "silent"
    """Talk in a Channel that wakes nobody. It is read there, and does not crowd the Inbox's listing."""
    UNWOKEN = "unwoken"
    DEFERRED = "deferred"
    CAPACITY = "capacity"
    IN_TURN = "in-turn"
    REPAIR = "repair"
    HALTED = "halted"


@frozen
class Newer:
    """The cue of `coalesce`: the admission that takes over, and the ask that its event closes."""

    admission: "Admission"
    closes: int | None


@frozen
class Revised:
    """The cue of `revise`: the revision, the one before it, and how the message now counts and would wake."""

    revision: SourceEvent
    previous: int | None
    source: str
    wake: str | None


@frozen
class Deferral:
    until_capacity: bool
    slot_is_free: bool


@define(eq=False, kw_only=True)
class Admission(Row, AdmissionModel):
    """`due_at` is when it wakes its bot, or None for never. `held` waits for its Assignment's run to end.

    `fresh` is true until it first enters a turn or is deferred. `has_calls` says that the ledger keeps some for it.
    `revision` is the edit that came before it was observed, whose text it shows.
    """

    lifecycle = ADMISSION
    derived = ("lane", "alarm", "unit", "promised")

    inbox: "Inbox" = field(repr=False)
    event: int
    session: int | None
    source: str
    policy_revision: str
    revision: int | None = None
    repeats: int = 1
    due_at: float | None
    held: bool = False
    steers: bool = False
    foldable: bool = False
    fresh: bool = True
    attempts: int = 0
    crashes: int = 0
    deferral: int = 0
    passes: int = 0
    until_capacity: bool = False
    recalled: bool = False
    has_calls: bool = False
    reason: str | None = None

    @property
    def lane(self) -> str | None:
        state = self.state
        if state == PENDING:
            if self.due_at == NOW:
                return Lane.STEP if self.steers and self.fresh else Lane.TURN
            if self.due_at is None:
                return Lane.SILENT if self.source in (Source.CHANNEL, Source.MENTION) else Lane.UNWOKEN
            return Lane.HELD if self.held else Lane.DIGEST
        if state == RETRYING:
            return Lane.RECOVERY if self.due_at == NOW else Lane.BACKOFF
        if state == DEFERRED:
            return Lane.CAPACITY if self.until_capacity else Lane.DEFERRED
        return _OTHER_LANES.get(state)

    @property
    def unit(self) -> int | None:
        """Its Assignment, while a later event from there could fold it or release it."""
        return self.session if self.fresh and (self.foldable or self.held) and self.state == PENDING else None

    def derive(self) -> tuple[Any, ...]:
        alarm = self.due_at if self.due_at and self.state in (PENDING, RETRYING) else None
        promised_a_slot = self.recalled and self.state in (PENDING, DELIVERING, OBSERVED)
        return self.lane, alarm, self.unit, promised_a_slot

    @property
    def goes_alone(self) -> bool:
        return self.attempts > 0 or self.crashes >= CRASHES_TOGETHER

    def record(self, trigger: str, source: str, cue: Any) -> None:
        Row.record(self, trigger, source, cue)
        if self.has_calls and self.lane is None:
            self.inbox.ledger.drop(self.id)
        if self.state == DEFERRED:
            self.inbox.any_await_slots.forget()

    def refusal(self, code: str, cue: Any) -> Refused:
        if code == "needs-repair":
            return Refused(code, f"{ids.EVENT}{self.event} waits for a Human's decision. Leave it.")
        return Row.refusal(self, code, cue)

    def unanswered(self) -> Refused | None:
        """Why no reply is coming, if none is."""
        if self.state == IGNORED:
            return Refused("ignored", f"{ids.EVENT}{self.event} was ignored, so no reply is coming.")
        if self.inbox.bots[self.bot].removed:
            return Refused("ignored", f"The bot that had {ids.EVENT}{self.event} was removed, so no reply is coming.")
        if self.state in (NEEDS_REPAIR, HALTED):
            message = f"{ids.EVENT}{self.event} waits for a Human ({self.reason}). Retry it from host.repairs()."
            return Refused("needs-repair", message)
        return None

    def wake_at(self, due_at: float) -> None:
        self.due_at = due_at
        self.save()
        if due_at == NOW:
            self.inbox.stirred[self.bot] = None
        else:
            self.store.effects.append(Alarm(due_at))

    # Guards

    def may_coalesce(self, cue: Newer) -> bool:
        older, newer = self.inbox.events[self.event], self.inbox.events[cue.admission.event]
        covered = newer.kind != Kind.NOTICE and newer.root == older.root and {*older.artifacts} <= {*newer.artifacts}
        return self.fresh and (self.event == cue.closes or (self.foldable and covered))

    def lacks_slot(self, cue: object) -> bool:
        return self.inbox.ledger.was_refused(self.id, "assignment-capacity")

    def is_over_budget(self, cue: object) -> bool:
        return self.inbox.ledger.was_refused(self.id, "chain-budget")

    def is_fresh(self, cue: object) -> bool:
        return self.fresh

    def is_withdrawn(self, cue: Revised) -> bool:
        return cue.wake is None

    def has_attempts_left(self, cue: object) -> bool:
        return self.attempts < len(BACKOFF_SECONDS)

    def has_crashes_left(self, cue: object) -> bool:
        return self.crashes + 1 < MAX_CRASHES

    def is_own_answer(self, by_orchestrator: bool) -> bool:
        return by_orchestrator

    # Actions

    def stop_waiting(self, cue: object) -> None:
        self.fresh = False

    def fold_into_newer(self, cue: Newer) -> None:
        newer = cue.admission
        newer.repeats += self.repeats
        if self.due_at is not None and not newer.held:
            newer.due_at = self.due_at if newer.due_at is None else min(self.due_at, newer.due_at)

    def show_revision(self, cue: Revised) -> None:
        self.revision = cue.revision.id
        self.source = cue.source
        if cue.wake == Wake.IMMEDIATE and self.state == PENDING:
            self.inbox.hasten(self)

    def admit_revision(self, cue: Revised) -> None:
        for earlier in self.inbox.of_event(cue.previous or 0, self.bot):
            earlier.fire("overtake")
        self.inbox.announce(cue.revision, {self.bot: Source(cue.source)})

    def make_due(self, cue: object) -> None:
        self.wake_at(NOW)

    def back_off(self, cue: object) -> None:
        self.wake_at(self.store.now() + BACKOFF_SECONDS[self.attempts])
        self.attempts += 1
        self.crashes = 0

    def count_crash(self, cue: object) -> None:
        self.crashes += 1

    def note_deferral(self, cue: Deferral) -> None:
        self.deferral = self.store.next_id()  # Only to order them.
        # Deferring for a slot that is already free would spin, so after a few passes it waits for a wake.
        self.passes = self.passes + 1 if cue.until_capacity and cue.slot_is_free else 0
        self.until_capacity = cue.until_capacity and self.passes <= MAX_PASSES

    def await_slot(self, cue: object) -> None:
        self.until_capacity = True
        self.crashes = 0

    def promise_slot(self, cue: object) -> None:
        self.recalled = True

    def forgive(self, cue: object) -> None:
        self.attempts = self.crashes = 0

    def renew_chain(self, cue: object) -> None:
        self.inbox.chains.renew(self.inbox.events[self.event])

    def tell_sender(self, reason: object) -> None:
        self.reason = (
            reason
            if isinstance(reason, str)
            else "its chain's budget of creates and requests"
            if self.state == HALTED
            else None
        )
        self.store.effects.append(Unanswered(f"{ids.EVENT}{self.event}"))


_OTHER_LANES: dict[str, str] = {
    DELIVERING: Lane.IN_TURN,
    OBSERVED: Lane.IN_TURN,
    NEEDS_REPAIR: Lane.REPAIR,
    HALTED: Lane.HALTED,
}
