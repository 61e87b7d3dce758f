"""An Assignment Session's liveness: whether it executes. What it says of its work is its latest report.

A Session holds a slot while it is starting, running or stopping, and its Continuity Key until it
is stopped. Every way into a slot passes `has_free_slot`, and every way out accounts for the run,
so no request ends in silence.
"""

from enum import StrEnum
from typing import Any, Protocol

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Model, Refusal


class Liveness(StrEnum):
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

WAKES = ("reuse", "next_turn", "next_step")
REQUESTS = (*WAKES, "context_update")
CUT_SHORT = ("notify_cut_short", "close_turn")


class LivenessModel(Model, Protocol):
    def has_free_slot(self, cue: Any) -> bool:
        """Do fewer Sessions hold a slot than the limit now in force?"""

    def needs_repair(self, cue: Any) -> bool:
        """Is one of its intents uncertain?"""

    def has_unsent_wake(self, cue: Any) -> bool:
        """Is a waking request still on its way to the engine?"""

    def has_failed(self, cue: Any) -> bool:
        """Did its last turn fail, or did the run leave a turn or an accepted request unfinished?"""

    def is_new_turn(self, cue: Any) -> bool:
        """Is the request that leads this turn accepted, and yet to have a turn?"""

    def is_current_turn(self, cue: Any) -> bool:
        """Is the event about the turn that is open?"""

    def is_current_run(self, cue: Any) -> bool:
        """Had the engine accepted the latest waking request when it came to rest?"""

    def has_concluded(self, cue: Any) -> bool:
        """Has the open turn made an ask or a terminal report?"""

    def ended_well(self, cue: Any) -> bool:
        """Did the turn end with no exception or interruption?"""

    def queue_followup(self, cue: Any) -> None: ...
    def queue_steer(self, cue: Any) -> None: ...
    def queue_inject(self, cue: Any) -> None: ...
    def extend_run(self, cue: Any) -> None: ...
    def open_turn(self, cue: Any) -> None: ...
    def conclude_turn(self, cue: Any) -> None: ...
    def close_turn(self, cue: Any) -> None: ...
    def record_settled(self, cue: Any) -> None: ...
    def notify_settled(self, cue: Any) -> None: ...
    def notify_failure(self, cue: Any) -> None: ...
    def notify_cut_short(self, cue: Any) -> None: ...
    def notify_stopped(self, cue: Any) -> None: ...
    def fail_unsent(self, cue: Any) -> None: ...
    def free_slot(self, cue: Any) -> None: ...
    def fence(self, cue: Any) -> None: ...
    def cancel_run(self, cue: Any) -> None: ...


# fmt: off
LIVENESS = Lifecycle(
    "liveness", states=Liveness, initial=NEW, final=STOPPED, model=LivenessModel,
    rules=[
        # Admission, and which engine primitive a request becomes. NEW is never stored.
        Edge("create",    NEW,        STARTING, when="has_free_slot", then="queue_followup"),
        Refusal("create", Liveness,   "assignment-capacity"),
        Refusal("reuse",  HOLDS_SLOT, "key-busy"),
        Refusal(REQUESTS, (*AT_REST, *AWAKE), "needs-repair", when="needs_repair"),
        Edge(WAKES,       AT_REST,    STARTING, when="has_free_slot", then="queue_followup"),
        Edge("retry",     AT_REST,    STARTING, when="has_free_slot"),
        Refusal((*WAKES, "retry"), AT_REST, "assignment-capacity"),
        Edge("next_turn", AWAKE,      STAY, then="queue_followup"),
        Edge("next_step", AWAKE,      STAY, then="queue_steer"),
        Edge("context_update", (*AT_REST, *AWAKE), STAY, then="queue_inject"),
        Refusal(REQUESTS, (NEW, *FENCED), "assignment-stopped"),

        # The engine accepts a waking request, or is proven to have refused it.
        Edge("accept",      STARTING, RUNNING, then="extend_run"),
        Edge("accept",      RUNNING,  STAY,    then="extend_run"),
        Ignore("undo_wake", STARTING,          when="has_unsent_wake"),
        Edge("undo_wake",   STARTING, ERROR,   when="has_failed", then="free_slot"),
        Edge("undo_wake",   STARTING, IDLE,    then="free_slot"),

        # A turn. Silence is judged here, for each one.
        Edge("start_turn",  RUNNING, STAY, when="is_new_turn", then="open_turn"),
        Ignore("call",      RUNNING,       when="is_current_turn", unless="has_concluded"),
        Refusal("call",     FENCED,        "assignment-stopped"),
        Refusal("call",     (NEW, *AT_REST, *AWAKE), "turn-ended"),
        Edge("conclude",    RUNNING, STAY, then="conclude_turn"),
        Ignore("end_turn",  RUNNING,       unless="is_current_turn"),
        Edge("end_turn",    RUNNING, STAY, when="has_concluded", then=("close_turn", "record_settled")),
        Edge("end_turn",    RUNNING, STAY, when="ended_well",    then=("close_turn", "notify_settled")),
        Edge("end_turn",    RUNNING, STAY,                       then=("close_turn", "notify_failure")),

        # The run ends. recover: it was cut off, and the engine's log has been consulted.
        Ignore("end_run",   RUNNING,         unless="is_current_run"),
        Edge("recover",     AWAKE,   ERROR,  when="needs_repair",
                                             then=(*CUT_SHORT, "fail_unsent", "free_slot")),
        Edge("recover",     AT_REST, ERROR,  when="needs_repair", then="fail_unsent"),
        Edge(("end_run", "recover"), RUNNING, STARTING, when="has_unsent_wake", then=CUT_SHORT),
        Edge(("end_run", "recover"), RUNNING, ERROR,    when="has_failed", then=(*CUT_SHORT, "free_slot")),
        Edge(("end_run", "recover"), RUNNING, IDLE,     then=("close_turn", "free_slot")),
        Edge("recover",     STARTING, ERROR, unless="has_unsent_wake", then="free_slot"),

        # Stop: the fence is immediate, and the slot is held until the engine is at rest.
        Edge("stop",        AT_REST, STOPPED,  then=("fence", "notify_stopped")),
        Edge("stop",        AWAKE,   STOPPING, then=("fence", "cancel_run")),
        Ignore("recover",   STOPPING,          when="has_unsent_wake"),
        Edge(("converge", "recover"), STOPPING, STOPPED, then=("close_turn", "notify_stopped", "free_slot")),

        Ignore(("retry", "accept", "undo_wake", "start_turn", "conclude", "end_turn", "end_run", "recover",
                "stop", "converge"), Liveness),
    ],
)
# fmt: on
