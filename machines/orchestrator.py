"""The Orchestrator of one scope of a PersonaBot: its turn and step, and so the Delivery Policy.

Items wait in the Bot Inbox, never in the engine. They are claimed when a turn starts (next turn)
or when a step ends (next step), so none can slip between the end of one turn and the next. Only
`abort` and `restart` interrupt a step. A profile runs only so many turns at once, and the rest queue.
"""

from enum import StrEnum
from typing import Protocol

from attrs import frozen

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Refusal, Stateful, Trigger


class Phase(StrEnum):
    """The states of an Orchestrator."""

    IDLE = "idle"
    QUEUED = "queued"
    STARTING = "starting"
    IN_STEP = "in-step"
    BETWEEN_STEPS = "between-steps"
    ABORTING = "aborting"
    RETIRED = "retired"


IDLE, QUEUED, STARTING, IN_STEP, BETWEEN_STEPS, ABORTING, RETIRED = Phase
IN_TURN = (IN_STEP, BETWEEN_STEPS)
BUSY = (STARTING, *IN_TURN)
NO_TURN = (IDLE, QUEUED, ABORTING, RETIRED)


@frozen
class TurnRef:
    """The turn or step that an event is about. For a turn that failed: why, and the code of the refusal, if any."""

    id: str
    reason: str = ""
    code: str | None = None


START_TURN, END_STEP, START_STEP, CALL, FINISH, FAIL, CRASH, CONVERGE = (
    Trigger[TurnRef](name)
    for name in ("start_turn", "end_step", "start_step", "call", "finish", "fail", "crash", "converge")
)


class OrchestratorModel(Stateful, Protocol):
    """The guards and actions that the table names."""

    def host_starts_turns(self) -> bool:
        """Is the Host running, and neither paused nor closing?"""

    def has_due_items(self) -> bool:
        """Is an item of its Inbox due for a turn?"""

    def has_room(self) -> bool:
        """Is there room for one more turn, beside those that run and all that are queued?"""

    def has_free_turn(self) -> bool:
        """Do fewer turns run than may?"""

    def has_step_items(self) -> bool:
        """Is a Human's message waiting, with room for it in a turn that is not a recovery, and lacks no cross-post?"""

    def is_current_turn(self, turn: TurnRef) -> bool:
        """Is the event about the turn that is open?"""

    def is_current_step(self, step: TurnRef) -> bool:
        """Is the event about the delivery made at the last step boundary?"""

    def gave_way(self, turn: TurnRef) -> bool:
        """Was the exception a refusal for capacity or budget that this turn got?"""

    def join_queue(self) -> None: ...
    def leave_queue(self) -> None: ...
    def deliver_turn(self) -> None: ...
    def deliver_step(self) -> None: ...
    def observe_items(self) -> None: ...
    def finish_items(self) -> None: ...
    def catch_up(self) -> None: ...
    def return_items(self) -> None: ...
    def fail_items(self, turn: TurnRef) -> None: ...
    def crash_items(self) -> None: ...
    def abort_items(self) -> None: ...
    def look_again(self) -> None: ...
    def cancel_turn(self) -> None: ...
    def discard_inbox(self) -> None: ...
    def expire_session(self) -> None: ...
    def expire_every_session(self) -> None: ...


# fmt: off
ORCHESTRATOR = Lifecycle(
    "orchestrator", states=Phase, initial=IDLE, final=RETIRED, model=OrchestratorModel,
    on_enter={(IDLE, RETIRED): "look_again"},
    rules=[
        # Next turn. dequeue: it is at the head of the queue, and a turn has ended.
        Ignore(("wake", "dequeue"), (IDLE, QUEUED), unless="host_starts_turns"),
        Ignore("wake",     IDLE,               unless="has_due_items"),
        Edge("wake",       IDLE,     STARTING, when="has_room", then="deliver_turn"),
        Edge("wake",       IDLE,     QUEUED,   then="join_queue"),
        Ignore("dequeue",  QUEUED,             unless="has_free_turn"),
        Edge("dequeue",    QUEUED,   STARTING, when="has_due_items", then=("deliver_turn", "leave_queue")),
        Edge("dequeue",    QUEUED,   IDLE,     then="leave_queue"),
        Ignore("wake",     (QUEUED, *BUSY, ABORTING, RETIRED)),
        Ignore("dequeue",  (IDLE, *BUSY, ABORTING, RETIRED)),
        Edge(START_TURN,   STARTING, IN_STEP,  when="is_current_turn", then="observe_items"),

        # Next step.
        Edge(END_STEP,     IN_STEP,  BETWEEN_STEPS, when=("is_current_turn", "has_step_items"), then="deliver_step"),
        Edge(START_STEP,   BETWEEN_STEPS, IN_STEP,  when="is_current_step", then="observe_items"),
        Ignore((END_STEP, CALL),  IN_TURN, when="is_current_turn"),
        Refusal((END_STEP, CALL), (*BUSY, *NO_TURN), "turn-ended", "This turn has ended or was aborted. Return now."),

        # The turn ends: it returned, it raised or could not be delivered, or what ran it was lost.
        Edge(FINISH,       IN_TURN, IDLE, when="is_current_turn", then=("finish_items", "catch_up")),
        Edge(FAIL,         IN_TURN, IDLE, when=("is_current_turn", "gave_way"), then="return_items"),
        Edge(FAIL,         BUSY,    IDLE, when="is_current_turn", then="fail_items"),
        Edge(CRASH,        BUSY,    IDLE, when="is_current_turn", then="crash_items"),

        # Explicit abort.
        Edge("abort",      BUSY,     ABORTING, then=("abort_items", "cancel_turn")),
        Ignore("abort",    NO_TURN),
        Edge(CONVERGE,     ABORTING, IDLE,     when="is_current_turn"),

        # An engine's event may come late, or twice, in any of these.
        Ignore((START_TURN, START_STEP, FINISH, FAIL, CRASH, CONVERGE), (*BUSY, *NO_TURN)),

        # renew: the next turn of each of the bot's scopes has a new Session.
        # restart: so has this scope's, and the work of its open turn goes back to the Inbox.
        Edge("renew",      (IDLE, QUEUED, *BUSY, ABORTING), STAY, then="expire_every_session"),
        Edge("restart",    (IDLE, QUEUED, ABORTING), STAY,  then="expire_session"),
        Edge("restart",    BUSY,             ABORTING, then=("return_items", "cancel_turn", "expire_session")),
        Edge("retire",     (IDLE, ABORTING), RETIRED,  then="discard_inbox"),
        Edge("retire",     QUEUED,           RETIRED,  then=("leave_queue", "discard_inbox")),
        Edge("retire",     BUSY,             RETIRED,  then=("abort_items", "cancel_turn", "discard_inbox")),
        Ignore(("renew", "restart", "retire"), RETIRED),
    ],
)
# fmt: on
