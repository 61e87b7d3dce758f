"""An Inbox Admission: one Source Event's claim on one PersonaBot's attention.

Its state says what it is waiting for, and so which turn will take it. It is observed only when it
has entered an accepted turn input or an explicit read, and it is finished only by a turn that ran
to its end or by a decision. Every other way out of a turn leads back to the Inbox, or to a Human.
"""

from enum import StrEnum
from typing import Protocol

from attrs import frozen

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Refusal, Stateful, Trigger


class Standing(StrEnum):
    """The states of an Inbox Admission."""

    UNWOKEN = "unwoken"  # It wakes nobody.
    PENDING = "pending"  # It is due for the next turn.
    DELIVERING = "delivering"
    OBSERVED = "observed"
    STEERING = "steering"  # It is due for the next step, or else the next turn.
    DIGEST = "digest"  # It rides along with any wake, and causes one when its time is up.
    HELD = "held"  # It waits a moment for its Assignment's run to end.
    SILENT = "silent"  # It is talk in a Channel that wakes nobody, and does not crowd the Inbox's listing.
    BACKOFF = "backoff"
    RETRYING = "retrying"  # It is due for a recovery turn.
    DEFERRED = "deferred"  # It rides along with the next wake.
    CAPACITY = "capacity"  # It waits for a free slot.
    NEEDS_REPAIR = "needs-repair"
    HALTED = "halted"  # A loop limit stopped it.
    HANDLED = "handled"
    IGNORED = "ignored"
    COALESCED = "coalesced"


(UNWOKEN, PENDING, DELIVERING, OBSERVED, STEERING, DIGEST, HELD, SILENT, BACKOFF, RETRYING, DEFERRED, CAPACITY,
 NEEDS_REPAIR, HALTED, HANDLED, IGNORED, COALESCED) = Standing  # fmt: skip
QUIET = (UNWOKEN, SILENT)
UNSEEN = (*QUIET, DIGEST, STEERING)
RETURNING = (BACKOFF, RETRYING, DEFERRED, CAPACITY)
WAITING = (*UNSEEN, HELD, PENDING, *RETURNING)
IN_TURN = (DELIVERING, OBSERVED)
DECIDABLE = (*WAITING, *IN_TURN)
FOR_A_HUMAN = (NEEDS_REPAIR, HALTED)
FINISHED = (HANDLED, IGNORED, COALESCED)
TAKEN = (*IN_TURN, *FOR_A_HUMAN, *FINISHED)
DUE = (PENDING, STEERING, RETRYING)


@frozen
class Newer:
    """A later event from the same Assignment: the id of its admission, and of the ask that it closes."""

    admission: int
    closes: int | None


@frozen
class Revised:
    """An edit or a recall: its id, that of the revision before it, and how the message now counts and would wake."""

    revision: int
    previous: int | None
    source: str
    wake: str | None


@frozen
class Deferral:
    """An Orchestrator's decision to deal with an item later."""

    until_capacity: bool
    slot_is_free: bool


COALESCE, REVISE, DEFER = Trigger[Newer]("coalesce"), Trigger[Revised]("revise"), Trigger[Deferral]("defer")
HALT, FAIL, CRASH = Trigger[str]("halt"), Trigger[str]("fail"), Trigger[str]("crash")  # Each with its reason.
RETRACT = Trigger[bool]("retract")  # With whether its own Orchestrator did it.


class AdmissionModel(Stateful, Protocol):
    """The guards and actions that the table names."""

    def awaits_run(self) -> bool:
        """Would it wake its bot at once, and does it tell of the end of an Assignment's turn?"""

    def is_due(self) -> bool:
        """Does the Wake Policy call for a wake now, or is this the event that fills its bot's digest?"""

    def has_deadline(self) -> bool:
        """Does the Wake Policy call for a wake later?"""

    def can_steer(self) -> bool:
        """Is it a Human's DM or mention?"""

    def is_channel_talk(self) -> bool: ...

    def may_coalesce(self, newer: Newer) -> bool:
        """Has it never been in a turn, and can the newer event stand for it without hiding anything?"""

    def lacks_slot(self) -> bool:
        """Was work for it refused for capacity in this turn, and not served after all?"""

    def may_await_slot(self, deferral: Deferral) -> bool:
        """Is it deferred until capacity, and has it not passed up a free slot too often?"""

    def is_over_budget(self) -> bool:
        """Was work for it refused in this turn because its chain has used up its budget?"""

    def is_fresh(self) -> bool:
        """Has it never been in a turn, or deferred?"""

    def is_withdrawn(self, revised: Revised) -> bool:
        """Is the revision a recall, or an edit to a text that an Inbox Trigger leaves out?"""

    def has_attempts_left(self) -> bool: ...
    def has_crashes_left(self) -> bool: ...

    def is_own_answer(self, by_orchestrator: bool) -> bool:
        """Did the turn that holds this ask answer it? Then a recovery turn must see it again."""

    def await_run(self) -> None: ...
    def await_digest(self) -> None: ...
    def wake_bot(self) -> None: ...
    def stop_waiting(self) -> None: ...
    def fold_into_newer(self, newer: Newer) -> None: ...
    def show_revision(self, revised: Revised) -> None: ...
    def admit_revision(self, revised: Revised) -> None: ...
    def back_off(self) -> None: ...
    def count_crash(self) -> None: ...
    def forgive_crashes(self) -> None: ...
    def note_deferral(self, deferral: Deferral) -> None: ...
    def note_reason(self, reason: str) -> None: ...
    def note_budget(self) -> None: ...
    def promise_slot(self) -> None: ...
    def forgive(self) -> None: ...
    def renew_chain(self) -> None: ...
    def tell_sender(self) -> None: ...
    def drop_calls(self) -> None: ...


# fmt: off
ADMISSION = Lifecycle(
    "admission", states=Standing, initial=UNWOKEN, final=FINISHED, model=AdmissionModel, timers="elapse",
    on_enter={DUE: "wake_bot", FOR_A_HUMAN: "tell_sender", FINISHED: "drop_calls"},
    rules=[
        # The Wake Policy has spoken. hasten: an edit has made it urgent. release: its Assignment's run has ended.
        Edge("admit",   UNWOKEN, HELD,     when="awaits_run", then="await_run"),
        Edge("admit",   UNWOKEN, STEERING, when=("can_steer", "is_due")),
        Edge("admit",   UNWOKEN, PENDING,  when="is_due"),
        Edge("admit",   UNWOKEN, DIGEST,   when="has_deadline", then="await_digest"),
        Edge("admit",   UNWOKEN, SILENT,   when="is_channel_talk"),
        Ignore("admit", (*WAITING, *TAKEN)),
        Edge("hasten",  (*QUIET, DIGEST), STEERING, when="can_steer"),
        Edge("hasten",  (*QUIET, DIGEST), PENDING),
        Edge(HALT,      QUIET,   HALTED,   then="note_reason"),
        Ignore(HALT,    DIGEST),
        Ignore(("hasten", HALT), (STEERING, HELD, PENDING, *RETURNING, *TAKEN)),
        Edge("release", HELD,    PENDING),
        Ignore("release", (*UNSEEN, PENDING, *RETURNING, *TAKEN)),

        # Its time is up, or a slot has come free for it.
        Edge("elapse",  DIGEST,  STEERING, when="can_steer"),
        Edge("elapse",  (DIGEST, HELD), PENDING),
        Edge("elapse",  BACKOFF, RETRYING),
        Ignore("elapse", (*QUIET, *DUE, DEFERRED, CAPACITY, *TAKEN)),
        Edge("offer_slot", CAPACITY, PENDING, then="promise_slot"),
        Ignore("offer_slot", (*UNSEEN, HELD, PENDING, BACKOFF, RETRYING, DEFERRED, *TAKEN)),

        # What is still unobserved gives way to a later report, and is updated by an edit or a recall.
        Edge(COALESCE,   (UNWOKEN, DIGEST, PENDING), COALESCED, when="may_coalesce", then="fold_into_newer"),
        Edge("overtake", (*UNSEEN, PENDING, HALTED), COALESCED, when="is_fresh"),
        Ignore((COALESCE, "overtake"), (*WAITING, *TAKEN)),
        Edge(REVISE,     (*UNSEEN, PENDING, HALTED), IGNORED, when=("is_fresh", "is_withdrawn"), then="tell_sender"),
        Edge(REVISE,     (*UNSEEN, PENDING, HALTED), STAY,    when="is_fresh", then="show_revision"),
        Ignore(REVISE,   (HANDLED, IGNORED),                  when="is_fresh"),
        Edge(REVISE,     (PENDING, *RETURNING, *IN_TURN, *FOR_A_HUMAN, HANDLED, IGNORED), STAY, then="admit_revision"),
        Ignore(REVISE,   (*UNSEEN, HELD, COALESCED)),

        # Observation. A turn claims what is due, and what rides along.
        Edge("claim",     (*DUE, DIGEST, DEFERRED), DELIVERING, then="stop_waiting"),
        Ignore("claim",   (*QUIET, HELD, BACKOFF, CAPACITY, *TAKEN)),
        Edge(("observe", "read"), DELIVERING, OBSERVED),
        Edge("read",      WAITING, OBSERVED, then="stop_waiting"),
        Ignore("observe", (*WAITING, OBSERVED, *FOR_A_HUMAN, *FINISHED)),
        Ignore("read",    (OBSERVED, *FINISHED)),

        # Its turn ends. give_way: a refusal for capacity or budget ended it, which costs no attempt.
        Edge(("finish", "give_way"), OBSERVED, HALTED,   when="is_over_budget", then="note_budget"),
        Edge(("finish", "give_way"), OBSERVED, CAPACITY, when="lacks_slot", then="forgive_crashes"),
        Edge("finish",      OBSERVED, HANDLED),
        Edge("give_way",    OBSERVED, RETRYING),
        Edge(FAIL,          IN_TURN,  BACKOFF,  when="has_attempts_left", then=("back_off", "forgive_crashes")),
        Edge(CRASH,         IN_TURN,  RETRYING, when="has_crashes_left",  then="count_crash"),
        Edge((FAIL, CRASH), IN_TURN,  NEEDS_REPAIR, then="note_reason"),
        Edge("abort",       OBSERVED, IGNORED,  then="tell_sender"),
        Edge(("finish", "give_way", "abort"), DELIVERING, PENDING),
        Ignore(("finish", "give_way", FAIL, CRASH, "abort"), (*WAITING, *FOR_A_HUMAN, *FINISHED)),

        # Attention Decisions.
        Edge("handle", DECIDABLE, HANDLED),
        Edge("ignore", DECIDABLE, IGNORED,  then="tell_sender"),
        Edge(DEFER,    DECIDABLE, CAPACITY, when="may_await_slot", then=("note_deferral", "stop_waiting")),
        Edge(DEFER,    DECIDABLE, DEFERRED, then=("note_deferral", "stop_waiting")),
        Refusal(("read", "handle", "ignore", DEFER), FOR_A_HUMAN, "needs-repair"),
        Ignore(("handle", "ignore", DEFER), FINISHED),

        # retract: the ask was closed, so nothing is left to attend to. discard: the bot was removed.
        Ignore(RETRACT,   OBSERVED, when="is_own_answer"),
        Edge(RETRACT,     (UNWOKEN, DIGEST, PENDING, *RETURNING, *IN_TURN, *FOR_A_HUMAN), HANDLED),
        Ignore(RETRACT,   (SILENT, STEERING, HELD, *FINISHED)),
        Edge("discard",   (*WAITING, *FOR_A_HUMAN), IGNORED, then="tell_sender"),
        Ignore("discard", (*IN_TURN, *FINISHED)),

        # A Human decides.
        Edge("retry",   NEEDS_REPAIR, RETRYING, then="forgive"),
        Edge("retry",   HALTED,       PENDING,  then="renew_chain"),
        Edge("dismiss", FOR_A_HUMAN,  IGNORED),
        Refusal(("retry", "dismiss"), (*DECIDABLE, *FINISHED), "repair-closed"),
    ],
)
# fmt: on
