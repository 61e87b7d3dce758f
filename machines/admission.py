"""An Inbox Admission: one Source Event's claim on one PersonaBot's attention.

It is observed only when it has entered an accepted turn input or an explicit read, and it is
finished only by a turn that ran to its end or by a decision. Every other way out of a turn leads
back to the Inbox, or to a Human.
"""

from enum import StrEnum
from typing import Any, Protocol

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Model, Refusal


class Attention(StrEnum):
    PENDING = "pending"
    DELIVERING = "delivering"
    OBSERVED = "observed"
    RETRYING = "retrying"
    DEFERRED = "deferred"
    NEEDS_REPAIR = "needs-repair"
    HALTED = "halted"
    HANDLED = "handled"
    IGNORED = "ignored"
    COALESCED = "coalesced"


PENDING, DELIVERING, OBSERVED, RETRYING, DEFERRED, NEEDS_REPAIR, HALTED, HANDLED, IGNORED, COALESCED = Attention
WAITING = (PENDING, RETRYING, DEFERRED)
IN_TURN = (DELIVERING, OBSERVED)
DECIDABLE = (*WAITING, *IN_TURN)
FOR_A_HUMAN = (NEEDS_REPAIR, HALTED)
UNFINISHED = (*DECIDABLE, *FOR_A_HUMAN)


class AdmissionModel(Model, Protocol):
    def may_coalesce(self, cue: Any) -> bool:
        """Has it never been in a turn, and can the newer event stand for it without hiding anything?"""

    def lacks_slot(self, cue: Any) -> bool:
        """Was work for it refused for capacity in this turn, and not served after all?"""

    def is_over_budget(self, cue: Any) -> bool:
        """Was work for it refused in this turn because its chain has used up its budget?"""

    def is_fresh(self, cue: Any) -> bool:
        """Has it never been in a turn, or deferred?"""

    def is_withdrawn(self, cue: Any) -> bool:
        """Is the revision a recall, or an edit to a text that an Inbox Trigger leaves out?"""

    def has_attempts_left(self, cue: Any) -> bool: ...
    def has_crashes_left(self, cue: Any) -> bool: ...

    def is_own_answer(self, cue: Any) -> bool:
        """Did the turn that holds this ask answer it? Then a recovery turn must see it again."""

    def stop_waiting(self, cue: Any) -> None: ...
    def fold_into_newer(self, cue: Any) -> None: ...
    def show_revision(self, cue: Any) -> None: ...
    def admit_revision(self, cue: Any) -> None: ...
    def make_due(self, cue: Any) -> None: ...
    def back_off(self, cue: Any) -> None: ...
    def count_crash(self, cue: Any) -> None: ...
    def note_deferral(self, cue: Any) -> None: ...
    def await_slot(self, cue: Any) -> None: ...
    def promise_slot(self, cue: Any) -> None: ...
    def forgive(self, cue: Any) -> None: ...
    def renew_chain(self, cue: Any) -> None: ...
    def tell_sender(self, cue: Any) -> None: ...


# fmt: off
ADMISSION = Lifecycle(
    "admission", states=Attention, initial=PENDING, final=(HANDLED, IGNORED, COALESCED), model=AdmissionModel,
    rules=[
        Edge("coalesce", PENDING,    COALESCED,  when="may_coalesce", then="fold_into_newer"),
        Edge("halt",     PENDING,    HALTED,     then="tell_sender"),

        # An edit or a recall updates what is still unobserved, and is otherwise new attention.
        Edge("revise",   (PENDING, HALTED), IGNORED, when=("is_fresh", "is_withdrawn"), then="tell_sender"),
        Edge("revise",   (PENDING, HALTED), STAY,    when="is_fresh", then="show_revision"),
        Edge("revise",   (*UNFINISHED, HANDLED, IGNORED), STAY, unless="is_fresh", then="admit_revision"),
        Edge("overtake", (PENDING, HALTED), COALESCED, when="is_fresh"),

        # Observation.
        Edge("claim",    WAITING,    DELIVERING, then="stop_waiting"),
        Edge(("observe", "read"), DELIVERING, OBSERVED),
        Edge("read",     WAITING,    OBSERVED,   then="stop_waiting"),

        # Its turn ends. give_way: a refusal for capacity or budget ended it, which costs no attempt.
        Edge(("finish", "give_way"), OBSERVED, HALTED,   when="is_over_budget", then="tell_sender"),
        Edge(("finish", "give_way"), OBSERVED, DEFERRED, when="lacks_slot", then="await_slot"),
        Edge("finish",   OBSERVED,   HANDLED),
        Edge("give_way", OBSERVED,   RETRYING,   then="make_due"),
        Edge("fail",     IN_TURN,    RETRYING,   when="has_attempts_left", then="back_off"),
        Edge("crash",    IN_TURN,    RETRYING,   when="has_crashes_left",  then=("count_crash", "make_due")),
        Edge(("fail", "crash"), IN_TURN, NEEDS_REPAIR, then="tell_sender"),
        Edge("abort",    OBSERVED,   IGNORED,    then="tell_sender"),
        Edge(("finish", "give_way", "abort"), DELIVERING, PENDING, then="make_due"),

        # Attention Decisions.
        Edge("handle",   DECIDABLE,  HANDLED),
        Edge("ignore",   DECIDABLE,  IGNORED,    then="tell_sender"),
        Edge("defer",    DECIDABLE,  DEFERRED,   then=("note_deferral", "stop_waiting")),
        Edge("recall",   DEFERRED,   PENDING,    then=("promise_slot", "make_due")),
        Refusal(("read", "handle", "ignore", "defer"), FOR_A_HUMAN, "needs-repair"),

        # retract: the ask was closed, so nothing is left to attend to. discard: the bot was removed.
        Ignore("retract", OBSERVED,              when="is_own_answer"),
        Edge("retract",  UNFINISHED, HANDLED),
        Edge("discard",  (*WAITING, *FOR_A_HUMAN), IGNORED, then="tell_sender"),
        Ignore(("coalesce", "halt", "revise", "overtake", "claim", "observe", "read", "finish", "give_way", "fail",
                "crash", "abort", "handle", "ignore", "defer", "recall", "retract", "discard"), Attention),

        # A Human decides.
        Edge("retry",    NEEDS_REPAIR, RETRYING, then=("forgive", "make_due")),
        Edge("retry",    HALTED,       PENDING,  then=("renew_chain", "make_due")),
        Edge("dismiss",  FOR_A_HUMAN,  IGNORED),
        Refusal(("retry", "dismiss"), Attention, "repair-closed"),
    ],
)
# fmt: on
