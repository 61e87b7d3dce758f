"""An Assignment Session's liveness: whether it executes. What it says of its work is its latest report.

A Session holds a slot while it is starting, running or stopping, and its Continuity Key until it
is stopped. Every way into a slot passes `has_free_slot`, and every way out accounts for the run,
so no request ends in silence.
"""

from enum import StrEnum
from typing import Protocol

from attrs import frozen

from .delivery import DeliveryModel
from .lifecycle import STAY, Edge, Ignore, Lifecycle, Refusal, Stateful, Trigger


class Liveness(StrEnum):
    """The states of an Assignment's Session."""

    NEW = "new"
    STARTING = "starting"
    RUNNING = "running"
    IDLE = "idle"
    ERROR = "error"
    STOPPING = "stopping"
    STOPPED = "stopped"


NEW, STARTING, RUNNING, IDLE, ERROR, STOPPING, STOPPED = Liveness
AT_REST = (IDLE, ERROR)
AWAKE = (STARTING, RUNNING)
FENCED = (STOPPING, STOPPED)
HOLDS_SLOT = (STARTING, RUNNING, STOPPING)
NO_TURN = (NEW, STARTING, *AT_REST, *FENCED)


@frozen
class Reporting:
    """What an Assignment reports."""

    state: str
    summary: str
    expects_reply: bool
    artifacts: tuple[str, ...]


@frozen
class Ending:
    """How the turn that this intent led came to its end, and the agent's last words or its error."""

    turn: int
    outcome: str
    text: str


CREATE, REUSE, NEXT_TURN, NEXT_STEP, CONTEXT_UPDATE, RETRY, ACCEPT, UNDO_WAKE = (
    Trigger[DeliveryModel](name)
    for name in ("create", "reuse", "next_turn", "next_step", "context_update", "retry", "accept", "undo_wake")
)
START_TURN = Trigger[list[int]]("start_turn")  # With the intents of its input. The last one leads it.
CALL, END_RUN = Trigger[int]("call"), Trigger[int]("end_run")  # With the intent that leads the turn; the last accepted.
REPORT, END_TURN = Trigger[Reporting]("report"), Trigger[Ending]("end_turn")

WAKES = (REUSE, NEXT_TURN, NEXT_STEP)
REQUESTS = (*WAKES, CONTEXT_UPDATE)
CUT_SHORT = ("notify_cut_short", "abandon_turn")


class LivenessModel(Stateful, Protocol):
    """The guards and actions that the table names."""

    def has_free_slot(self) -> bool:
        """Do fewer Sessions hold a slot than the limit now in force?"""

    def needs_repair(self) -> bool:
        """Is one of its intents uncertain?"""

    def has_unsent_wake(self) -> bool:
        """Is a waking request still on its way to the engine?"""

    def has_failed(self) -> bool:
        """Did its last turn fail, or did the run leave a turn or an accepted request unfinished?"""

    def is_new_turn(self, intents: list[int]) -> bool:
        """Is the request that leads this turn accepted, and yet to have a turn?"""

    def is_current_turn(self, turn: int) -> bool:
        """Is the call from the turn that is open?"""

    def ends_current_turn(self, ending: Ending) -> bool: ...

    def is_current_run(self, intent: int) -> bool:
        """Had the engine accepted the latest waking request when it came to rest?"""

    def expects_reply(self, report: Reporting) -> bool: ...

    def names_a_wait(self, report: Reporting) -> bool:
        """Is its state blocked or waiting-human?"""

    def is_terminal(self, report: Reporting) -> bool:
        """Is its state completed or failed?"""

    def has_concluded(self) -> bool:
        """Has the open turn made an ask or a terminal report?"""

    def ended_well(self, ending: Ending) -> bool:
        """Did the turn end with no exception or interruption?"""

    def queue_followup(self, intent: DeliveryModel) -> None: ...
    def queue_steer(self, intent: DeliveryModel) -> None: ...
    def queue_inject(self, intent: DeliveryModel) -> None: ...
    def extend_run(self, intent: DeliveryModel) -> None: ...
    def open_turn(self, intents: list[int]) -> None: ...
    def store_ask(self, report: Reporting) -> None: ...
    def store_result(self, report: Reporting) -> None: ...
    def store_progress(self, report: Reporting) -> None: ...
    def supersede_ask(self) -> None: ...
    def withdraw_ask(self) -> None: ...
    def open_ask(self) -> None: ...
    def conclude_turn(self) -> None: ...
    def close_turn(self, ending: Ending) -> None: ...
    def abandon_turn(self) -> None: ...
    def record_settled(self, ending: Ending) -> None: ...
    def notify_settled(self, ending: Ending) -> None: ...
    def notify_failure(self, ending: Ending) -> None: ...
    def notify_cut_short(self) -> None: ...
    def notify_stopped(self) -> None: ...
    def fail_unsent(self) -> None: ...
    def free_slot(self) -> None: ...
    def fence(self) -> None: ...
    def cancel_run(self) -> None: ...


# fmt: off
LIVENESS = Lifecycle(
    "liveness", states=Liveness, initial=NEW, final=STOPPED, model=LivenessModel,
    rules=[
        # Admission, and which engine primitive a request becomes. NEW is never stored.
        Edge(CREATE,      NEW,        STARTING, when="has_free_slot", then="queue_followup"),
        Refusal(CREATE,   NEW,        "assignment-capacity"),
        Ignore(CREATE,    (*AWAKE, *AT_REST, *FENCED)),
        Refusal(REUSE,    HOLDS_SLOT, "key-busy"),
        Refusal(REQUESTS, (*AT_REST, *AWAKE), "needs-repair", when="needs_repair"),
        Edge(WAKES,       AT_REST,    STARTING, when="has_free_slot", then="queue_followup"),
        Edge(RETRY,       AT_REST,    STARTING, when="has_free_slot"),
        Refusal((*WAKES, RETRY), AT_REST, "assignment-capacity"),
        Ignore(RETRY,     (NEW, *AWAKE, *FENCED)),
        Edge(NEXT_TURN,   AWAKE,      STAY, then="queue_followup"),
        Edge(NEXT_STEP,   AWAKE,      STAY, then="queue_steer"),
        Edge(CONTEXT_UPDATE, (*AT_REST, *AWAKE), STAY, then="queue_inject"),
        Refusal(REQUESTS, (NEW, STOPPED), "assignment-stopped"),
        Refusal((NEXT_TURN, NEXT_STEP, CONTEXT_UPDATE), STOPPING, "assignment-stopped"),

        # The engine accepts a waking request, or is proven to have refused it.
        Edge(ACCEPT,      STARTING, RUNNING, then="extend_run"),
        Edge(ACCEPT,      RUNNING,  STAY,    then="extend_run"),
        Ignore(UNDO_WAKE, STARTING,          when="has_unsent_wake"),
        Edge(UNDO_WAKE,   STARTING, ERROR,   when="has_failed", then="free_slot"),
        Edge(UNDO_WAKE,   STARTING, IDLE,    then="free_slot"),
        Ignore(UNDO_WAKE, RUNNING),
        Ignore((ACCEPT, UNDO_WAKE), (NEW, *AT_REST, *FENCED)),

        # A turn. Every tool call passes `call` first.
        Edge(START_TURN,   RUNNING, STAY, when="is_new_turn", then="open_turn"),
        Ignore(START_TURN, RUNNING),
        Ignore(CALL,       RUNNING,       when="is_current_turn", unless="has_concluded"),
        Refusal(CALL,      FENCED,        "assignment-stopped"),
        Refusal(CALL,      (NEW, *AT_REST, *AWAKE), "turn-ended"),

        # An ask or a terminal report ends the turn, and closes the ask before it. No other report does either.
        Refusal(REPORT, RUNNING, "invalid-arguments", when="expects_reply", unless="names_a_wait"),
        Edge(REPORT,    RUNNING, STAY, when="expects_reply",
                                       then=("store_ask", "supersede_ask", "open_ask", "conclude_turn")),
        Edge(REPORT,    RUNNING, STAY, when="is_terminal", then=("store_result", "withdraw_ask", "conclude_turn")),
        Edge(REPORT,    RUNNING, STAY, then="store_progress"),
        Refusal(REPORT, NO_TURN, "turn-ended"),

        # Silence is judged here, for each turn.
        Ignore(END_TURN, RUNNING,       unless="ends_current_turn"),
        Edge(END_TURN,   RUNNING, STAY, when="has_concluded", then=("close_turn", "record_settled")),
        Edge(END_TURN,   RUNNING, STAY, when="ended_well",    then=("close_turn", "notify_settled")),
        Edge(END_TURN,   RUNNING, STAY,                       then=("close_turn", "notify_failure")),
        Ignore((START_TURN, END_TURN, END_RUN), NO_TURN),

        # The run ends. recover: it was cut off, and the engine's log has been consulted.
        Ignore(END_RUN,   RUNNING,         unless="is_current_run"),
        Edge("recover",   AWAKE,   ERROR,  when="needs_repair", then=(*CUT_SHORT, "fail_unsent", "free_slot")),
        Edge("recover",   AT_REST, ERROR,  when="needs_repair", then="fail_unsent"),
        Edge((END_RUN, "recover"), RUNNING, STARTING, when="has_unsent_wake", then=CUT_SHORT),
        Edge((END_RUN, "recover"), RUNNING, ERROR,    when="has_failed", then=(*CUT_SHORT, "free_slot")),
        Edge((END_RUN, "recover"), RUNNING, IDLE,     then=("abandon_turn", "free_slot")),
        Edge("recover",   STARTING, ERROR, unless="has_unsent_wake", then="free_slot"),
        Ignore("recover", (NEW, STARTING, *AT_REST, STOPPED)),

        # Stop: the fence is immediate, and the slot is held until the engine is at rest.
        Edge("stop",      AT_REST, STOPPED,  then=("fence", "withdraw_ask", "notify_stopped")),
        Edge("stop",      AWAKE,   STOPPING, then=("fence", "withdraw_ask", "cancel_run")),
        Ignore("stop",    (NEW, *FENCED)),
        Ignore("recover", STOPPING,          when="has_unsent_wake"),
        Edge(("converge", "recover"), STOPPING, STOPPED, then=("abandon_turn", "notify_stopped", "free_slot")),
        Ignore("converge", (NEW, *AWAKE, *AT_REST, STOPPED)),
    ],
)
# fmt: on
