"""A PersonaBot's Orchestrator: its turn and step, and so the Delivery Policy.

Items wait in the Bot Inbox, never in the engine. They are claimed when a turn starts (next turn)
or when a step ends (next step), so none can slip between the end of one turn and the next. Only
`abort` interrupts a step.
"""

from enum import StrEnum
from typing import Any, Protocol

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Model, Refusal


class Phase(StrEnum):
    IDLE = "idle"
    STARTING = "starting"
    IN_STEP = "in-step"
    BETWEEN_STEPS = "between-steps"
    ABORTING = "aborting"
    RETIRED = "retired"


IDLE, STARTING, IN_STEP, BETWEEN_STEPS, ABORTING, RETIRED = Phase
IN_TURN = (IN_STEP, BETWEEN_STEPS)
BUSY = (STARTING, *IN_TURN)


class OrchestratorModel(Model, Protocol):
    def is_held(self, cue: Any) -> bool:
        """Is the profile paused, or the Host closing?"""

    def has_due_items(self, cue: Any) -> bool:
        """Does the Wake Policy call for a turn now?"""

    def has_step_items(self, cue: Any) -> bool:
        """Is a Human's message waiting, with room for it in a turn that is not a recovery?"""

    def is_current_turn(self, cue: Any) -> bool:
        """Is the event about the turn that is open?"""

    def is_current_step(self, cue: Any) -> bool:
        """Is the event about the delivery made at the last step boundary?"""

    def gave_way(self, cue: Any) -> bool:
        """Was the exception a refusal for capacity or budget that this turn got?"""

    def deliver_turn(self, cue: Any) -> None: ...
    def deliver_step(self, cue: Any) -> None: ...
    def observe_items(self, cue: Any) -> None: ...
    def finish_items(self, cue: Any) -> None: ...
    def return_items(self, cue: Any) -> None: ...
    def fail_items(self, cue: Any) -> None: ...
    def crash_items(self, cue: Any) -> None: ...
    def abort_items(self, cue: Any) -> None: ...
    def cancel_turn(self, cue: Any) -> None: ...
    def discard_inbox(self, cue: Any) -> None: ...
    def expire_session(self, cue: Any) -> None: ...


# fmt: off
ORCHESTRATOR = Lifecycle(
    "orchestrator", states=Phase, initial=IDLE, final=RETIRED, model=OrchestratorModel,
    rules=[
        # Next turn.
        Edge("wake",       IDLE,     STARTING, when="has_due_items", unless="is_held", then="deliver_turn"),
        Edge("start_turn", STARTING, IN_STEP,  when="is_current_turn", then="observe_items"),

        # Next step.
        Edge("end_step",   IN_STEP,  BETWEEN_STEPS, when=("is_current_turn", "has_step_items"), then="deliver_step"),
        Edge("start_step", BETWEEN_STEPS, IN_STEP,  when="is_current_step", then="observe_items"),
        Ignore(("end_step", "call"),  IN_TURN, when="is_current_turn"),
        Refusal(("end_step", "call"), Phase,   "turn-ended"),

        # The turn ends: it returned, it raised or could not be delivered, or what ran it was lost.
        Edge("finish",     IN_TURN, IDLE, when="is_current_turn", then="finish_items"),
        Edge("fail",       IN_TURN, IDLE, when=("is_current_turn", "gave_way"), then="return_items"),
        Edge("fail",       BUSY,    IDLE, when="is_current_turn", then="fail_items"),
        Edge("crash",      BUSY,    IDLE, when="is_current_turn", then="crash_items"),

        # Explicit abort.
        Edge("abort",      BUSY,     ABORTING, then=("abort_items", "cancel_turn")),
        Edge("converge",   ABORTING, IDLE,     when="is_current_turn"),

        Edge("renew",      (IDLE, *BUSY, ABORTING), STAY, then="expire_session"),
        Edge("retire",     (IDLE, ABORTING), RETIRED, then="discard_inbox"),
        Edge("retire",     BUSY,             RETIRED, then=("abort_items", "cancel_turn", "discard_inbox")),

        Ignore(("wake", "start_turn", "start_step", "finish", "fail", "crash", "abort", "converge", "renew",
                "retire"), Phase),
    ],
)
# fmt: on
