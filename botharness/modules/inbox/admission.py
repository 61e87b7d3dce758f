"""The row behind the admission machine."""

from typing import TYPE_CHECKING, ClassVar

from attrs import define

from ...errors import Refused
from ...kernel.effects import Unanswered
from ...kernel.events import Kind
from ...kernel.rows import Outline, Row
from ...machines import Refusal
from ...machines import admission as machine
from ...machines.admission import ADMISSION, AdmissionModel, Deferral, Newer, Revised
from ...tools.inbox import Attention
from ...values import ids
from .policy import DIGEST_EVENTS, Source, Wake

if TYPE_CHECKING:
    from .inbox import Inbox

BACKOFF_SECONDS = (1.0, 5.0)
HOLD_SECONDS = 1.0
MAX_CRASHES = 10
CRASHES_TOGETHER = 3
MAX_PASSES = 3
NOW = 0.0
"""The `due_at` of an item that is due. It is not a time, so setting the clock back cannot delay it."""

# For each unfinished state: its lane (for `status` and the indexes), what an agent is told, and what it awaits.
_UNFINISHED: dict[str, tuple[str, str, str]] = {
    machine.PENDING: ("turn", "pending", "due for the next turn"),
    machine.STEERING: ("step", "pending", "due for the next step"),
    machine.DIGEST: ("digest", "pending", "waiting for a digest"),
    machine.HELD: ("held", "pending", "waiting for its Assignment to come to rest"),
    machine.SILENT: ("silent", "pending", "said in a Channel, where it wakes nobody"),
    machine.UNWOKEN: ("unwoken", "pending", "in the Inbox, and set not to wake it"),
    machine.BACKOFF: ("backoff", "retrying", "waiting to be tried again"),
    machine.RETRYING: ("recovery", "retrying", "due for a recovery turn"),
    machine.DEFERRED: ("deferred", "deferred", "deferred to the next wake"),
    machine.CAPACITY: ("capacity", "deferred", "waiting for a free slot"),
    machine.DELIVERING: ("in-turn", "delivering", "in the current turn"),
    machine.OBSERVED: ("in-turn", "observed", "in the current turn"),
    machine.NEEDS_REPAIR: ("repair", "needs-repair", "failed, and waiting for a Human"),
    machine.HALTED: ("halted", "halted", "stopped by a loop limit, and waiting for a Human"),
}
LANES = {state: lane for state, (lane, _, _) in _UNFINISHED.items()}
WAITS = {lane: awaits for lane, _, awaits in _UNFINISHED.values()}
_FOLDS_IN = (machine.PENDING, machine.DIGEST, machine.UNWOKEN)
_USES_SLOT_IN = (machine.PENDING, *machine.IN_TURN)


@define(kw_only=True)
class Admission(Row, AdmissionModel):
    """One Source Event in the Inbox of one scope of a bot.

    `due_at` is when the Wake Policy wants it to wake its bot, or None for never, and `held` says that it should first
    wait for its Assignment's run to end. It is `fresh` until it first enters a turn or is deferred. `has_calls` says
    that the ledger keeps some for it. `revision` is the edit that came before it was observed, whose text it shows.
    """

    lifecycle = ADMISSION
    table_name = "admissions"
    prefix = ids.ADMISSION
    derived = ("lane", "unit", "promised")
    outline = Outline(
        span="attention",
        rests=(*machine.FINISHED, *machine.FOR_A_HUMAN),
        awaits={state: WAITS[lane] for state, lane in LANES.items()},
        troubles=(machine.BACKOFF, machine.RETRYING, *machine.FOR_A_HUMAN),
        detours=(machine.DEFERRED, machine.CAPACITY),
        routine=("admit", "hasten", "release", "elapse", "claim", "observe", "finish", "retract"),
        event="event",
    )
    module: ClassVar["Inbox"]

    scope: int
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
    offered_slot: bool = False
    has_calls: bool = False
    reason: str | None = None

    @property
    def lane(self) -> str | None:
        return LANES.get(self.state)

    @property
    def unit(self) -> int | None:
        """Its Assignment, while a later event from there could fold it or release it."""
        is_open = self.state == machine.HELD or (self.fresh and self.foldable and self.state in _FOLDS_IN)
        return self.session if is_open else None

    @property
    def promised(self) -> bool:
        """Whether a free slot is counted as its own."""
        return self.offered_slot and self.state in _USES_SLOT_IN

    @property
    def attention(self) -> Attention:
        return Attention(_UNFINISHED[self.state][1] if self.lane else self.state)

    @property
    def goes_alone(self) -> bool:
        return self.attempts > 0 or self.crashes >= CRASHES_TOGETHER

    def failure_reason(self) -> str | None:
        return self.reason

    def refusal(self, rule: Refusal, trigger: str) -> Refused:
        if rule.code == "needs-repair":
            return Refused(rule.code, f"{ids.EVENT}{self.event} waits for a Human's decision. Leave it.")
        return Row.refusal(self, rule, trigger)

    def unanswered(self) -> Refused | None:
        """Why no reply is coming, if none is."""
        if self.state == machine.IGNORED:
            return Refused("ignored", f"{ids.EVENT}{self.event} was ignored, so no reply is coming.")
        if self.module.bots[self.bot].removed:
            return Refused("ignored", f"The bot that had {ids.EVENT}{self.event} was removed, so no reply is coming.")
        if self.state in machine.FOR_A_HUMAN:
            message = f"{ids.EVENT}{self.event} waits for a Human ({self.reason}). Retry it from host.repairs()."
            return Refused("needs-repair", message)
        return None

    # Guards

    def awaits_run(self) -> bool:
        return self.held

    def is_due(self) -> bool:
        if not self.due_at:
            return self.due_at == NOW
        return self.module.digest_size(self.bot, self.scope) + self.repeats >= DIGEST_EVENTS

    def has_deadline(self) -> bool:
        return self.due_at is not None

    def can_steer(self) -> bool:
        return self.steers

    def is_channel_talk(self) -> bool:
        return self.source in (Source.CHANNEL, Source.MENTION)

    def may_coalesce(self, newer: Newer) -> bool:
        events = self.module.events
        own, other = events[self.event], events[self.module.admissions[newer.admission].event]
        covered = other.kind != Kind.NOTICE and other.root == own.root and {*own.artifacts} <= {*other.artifacts}
        return self.fresh and (self.event == newer.closes or (self.foldable and covered))

    def lacks_slot(self) -> bool:
        return self.module.refused_work.was_refused(self.id, "assignment-capacity")

    def may_await_slot(self, deferral: Deferral) -> bool:
        # Deferring for a slot that is already free would spin, so after a few passes it waits for a wake.
        return deferral.until_capacity and not (deferral.slot_is_free and self.passes >= MAX_PASSES)

    def is_over_budget(self) -> bool:
        return self.module.refused_work.was_refused(self.id, "chain-budget")

    def is_fresh(self) -> bool:
        return self.fresh

    def is_withdrawn(self, revised: Revised) -> bool:
        return revised.wake is None

    def has_attempts_left(self) -> bool:
        return self.attempts < len(BACKOFF_SECONDS)

    def has_crashes_left(self) -> bool:
        return self.crashes + 1 < MAX_CRASHES

    def is_own_answer(self, by_orchestrator: bool) -> bool:
        return by_orchestrator

    # Actions

    def await_run(self) -> None:
        self.set_timer("elapse", HOLD_SECONDS)

    def await_digest(self) -> None:
        self.set_timer("elapse", (self.due_at or NOW) - self.store.now())

    def wake_bot(self) -> None:
        self.due_at = NOW
        self.module.dirty[self.bot, self.scope] = None

    def stop_waiting(self) -> None:
        self.fresh = False

    def fold_into_newer(self, newer: Newer) -> None:
        other = self.module.admissions[newer.admission]
        other.repeats += self.repeats
        if self.due_at is not None:
            other.due_at = self.due_at if other.due_at is None else min(self.due_at, other.due_at)

    def show_revision(self, revised: Revised) -> None:
        self.revision, self.source = revised.revision, revised.source
        if revised.wake == Wake.IMMEDIATE:
            self.module.hasten(self)

    def admit_revision(self, revised: Revised) -> None:
        inbox = self.module
        if earlier := inbox.of_event(revised.previous, self.bot):
            earlier.fire("overtake")
        inbox.announce(inbox.events[revised.revision], {self.bot: Source(revised.source)})

    def back_off(self) -> None:
        self.set_timer("elapse", BACKOFF_SECONDS[self.attempts])
        self.attempts += 1

    def count_crash(self) -> None:
        self.crashes += 1

    def forgive_crashes(self) -> None:
        self.crashes = 0

    def note_deferral(self, deferral: Deferral) -> None:
        self.deferral = self.store.next_id()  # Only to order them.
        self.passes = self.passes + 1 if deferral.until_capacity and deferral.slot_is_free else 0

    def note_reason(self, reason: str) -> None:
        self.reason = reason

    def note_budget(self) -> None:
        self.reason = "its chain's budget of creates and requests"

    def promise_slot(self) -> None:
        self.offered_slot = True

    def forgive(self) -> None:
        self.attempts = self.crashes = 0

    def renew_chain(self) -> None:
        self.module.chains.renew(self.module.events[self.event])

    def tell_sender(self) -> None:
        self.store.effects.append(Unanswered(f"{ids.EVENT}{self.event}"))

    def drop_calls(self) -> None:
        if self.has_calls:
            self.module.kernel.ledger.drop(self.id)
