"""The row behind the liveness machine. Its id is the Session's."""

from operator import attrgetter
from typing import TYPE_CHECKING, Any

from attrs import define, field

from ...engines.protocol import Outcome, Primitive, TurnEnded
from ...errors import Refused
from ...kernel.effects import Cancel
from ...kernel.events import HOST, Kind, Provenance, SourceEvent
from ...machines.ask import UNSETTLED
from ...machines.delivery import ACCEPTED, PENDING, SENDING, STRANDED, UNCERTAIN
from ...machines.liveness import HOLDS_SLOT, IDLE, LIVENESS, STOPPED, LivenessModel
from ...store.rows import Row
from ...values import ids
from ...values.items import NoticeKind
from ...values.text import MAX_TEXT_BYTES, clip, well_formed
from ..inbox.policy import Source
from .intent import Intent

if TYPE_CHECKING:
    from .runtime import Assignments

GRACE_SECONDS = 5.0

# `active` leads the last two indexes, so that the rows which change share a few pages.
SCHEMA = """
CREATE TABLE assignments (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL CHECK (state <> 'new'), bot INTEGER NOT NULL, root INTEGER NOT NULL,
    key TEXT, request INTEGER NOT NULL, run INTEGER, turn INTEGER, conclusion TEXT, failed INTEGER NOT NULL,
    report INTEGER, turns INTEGER NOT NULL, started_at REAL, ended_at REAL, outcome TEXT, updated_at REAL NOT NULL,
    holds_slot INTEGER NOT NULL, held_key TEXT, active INTEGER NOT NULL
) STRICT;
CREATE INDEX assignments_in_slots ON assignments (holds_slot) WHERE holds_slot;
CREATE UNIQUE INDEX assignments_one_key_holder ON assignments (bot, held_key) WHERE held_key IS NOT NULL;
CREATE INDEX assignments_by_key ON assignments (bot, key) WHERE key IS NOT NULL;
CREATE INDEX assignments_by_update ON assignments (active, bot, state, updated_at DESC);
CREATE INDEX assignments_by_creation ON assignments (active, bot, state);
"""


@define(eq=False, kw_only=True)
class Assignment(Row, LivenessModel):
    """`request` is the one that its reports answer, and `root` that request's.

    `run` is the last waking intent accepted, and `turn` the one that leads the open turn.
    `conclusion` is the kind of event, ask or report, that ended the latest turn.
    """

    lifecycle = LIVENESS
    derived = ("holds_slot", "held_key", "active")

    runtime: "Assignments" = field(repr=False)
    key: str | None
    request: int
    run: int | None = None
    turn: int | None = None
    conclusion: str | None = None
    failed: bool = True  # Until its first turn, so that a create which never arrives rests in error.
    report: int | None = None
    turns: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    outcome: str | None = None
    updated_at: float = 0.0

    @property
    def session_id(self) -> str:
        return f"{ids.SESSION}{self.id}"

    def derive(self) -> tuple[Any, ...]:
        state = self.state
        if state == STOPPED:
            return False, None, False
        return state in HOLDS_SLOT, self.key, not (state == IDLE and self.conclusion == Kind.REPORT)

    @property
    def ask_id(self) -> int | None:
        for ask in self.runtime.unsettled_asks.find(self.id, UNSETTLED):
            return ask.id
        return None

    def intents(self, state: str) -> list[Intent]:
        return self.runtime.unfinished_intents.find(self.id, (state,))

    def record(self, trigger: str, source: str, cue: Any) -> None:
        self.updated_at = self.store.now()
        Row.record(self, trigger, source, cue)

    def refusal(self, code: str, cue: Any) -> Refused:
        details = {"session_id": self.session_id}
        match code:
            case "assignment-capacity":
                active, limit = self.runtime.slots()
                message = f"{active} Assignments are working and the limit is {limit}. Try again when one has finished."
                return Refused(code, message, True, {"active": active, "limit": limit})
            case "key-busy":
                message = (
                    f"{self.session_id} holds that key and is {self.state}. Send it a request, or use another key."
                )
                return Refused(code, message, True, details)
            case "needs-repair":
                message = (
                    f"Nobody knows whether {self.session_id} got its last request. A Human must decide; or stop it."
                )
            case "assignment-stopped":
                message = f"{self.session_id} was stopped for good. New work needs a new Assignment."
            case _:
                message = "This turn has ended. Return now; the Session resumes on its next request."
        return Refused(code, message, details=details)

    def notify(self, kind: NoticeKind, request: int, text: str, *, hold: bool = False) -> int:
        """Tell the Orchestrator what became of `request`, and return the notice's id."""
        notice = self._notice(kind, request, text)
        self.runtime.inbox.report(notice, Source.NOTICE, hold=hold)
        return notice.id

    # Guards

    def has_free_slot(self, cue: object) -> bool:
        return self.runtime.free_slots() > 0

    def needs_repair(self, cue: object) -> bool:
        return bool(self.intents(UNCERTAIN))

    def has_unsent_wake(self, cue: object) -> bool:
        return self._has_wake(PENDING, SENDING)

    def has_failed(self, cue: object) -> bool:
        return self.failed or self._turn_is_unconcluded or self._has_wake(ACCEPTED)

    def is_new_turn(self, intents: list[Intent]) -> bool:
        return intents[-1].state in (ACCEPTED, STRANDED)

    def is_current_turn(self, cue: TurnEnded | str) -> bool:
        return ids.number(ids.INTENT, cue if isinstance(cue, str) else cue.turn_id) == self.turn

    def is_current_run(self, delivery_id: str) -> bool:
        return ids.number(ids.INTENT, delivery_id) == self.run

    def has_concluded(self, cue: object) -> bool:
        return self.conclusion is not None

    def ended_well(self, ended: TurnEnded) -> bool:
        return ended.outcome == Outcome.COMPLETED

    # Actions

    def queue_followup(self, intent: Intent) -> None:
        if self.turn is None:
            self.request, self.root = intent.request, intent.root
        intent.queue(Primitive.FOLLOWUP)

    def queue_steer(self, intent: Intent) -> None:
        intent.queue(Primitive.STEER)

    def queue_inject(self, intent: Intent) -> None:
        intent.queue(Primitive.INJECT)

    def extend_run(self, intent: Intent) -> None:
        self.run = intent.id

    def open_turn(self, intents: list[Intent]) -> None:
        leader = intents[-1]
        self.turn, self.request, self.root = leader.id, leader.request, leader.root
        self.conclusion, self.failed, self.turns = None, False, self.turns + 1
        self.started_at, self.ended_at, self.outcome = self.store.now(), None, None
        for intent in intents:
            intent.fire("enter")

    def conclude_turn(self, kind: str) -> None:
        self.conclusion = kind

    def close_turn(self, cue: object) -> None:
        if self.turn is not None:
            self.turn, self.ended_at = None, self.store.now()
            self.outcome = cue.outcome if isinstance(cue, TurnEnded) else Outcome.INTERRUPTED
            if self.outcome != Outcome.COMPLETED:
                self.runtime.registry.usage.end_subagents(self.id)

    def record_settled(self, ended: TurnEnded) -> None:
        if self.conclusion == Kind.REPORT:
            self._notice(NoticeKind.SETTLED, self.request, ended.text)

    def notify_settled(self, ended: TurnEnded) -> None:
        text = ended.text or "The Assignment ended its turn without a report."
        self.notify(NoticeKind.SETTLED, self.request, text, hold=True)

    def notify_failure(self, ended: TurnEnded) -> None:
        self.failed = True
        self.notify(NoticeKind(ended.outcome), self.request, ended.text or _INTERRUPTED, hold=True)

    def notify_cut_short(self, cue: object) -> None:
        """One notice for each root whose request had no turn, or whose turn never ended."""
        owed = {self.root: self.request} if self._turn_is_unconcluded else {}
        for intent in self.intents(ACCEPTED):
            if intent.wakes:
                owed.setdefault(intent.root, intent.request)
                intent.fire("strand")
        for request in owed.values():
            self.failed = True
            self.notify(NoticeKind.INTERRUPTED, request, _INTERRUPTED)

    def notify_stopped(self, cue: object) -> None:
        for intent in self.intents(ACCEPTED):
            intent.fire("strand")
        self.notify(NoticeKind.STOPPED, self.request, "The Assignment was stopped.")

    def fail_unsent(self, cue: object) -> None:
        for intent in self.intents(PENDING):
            intent.fire("fail", "A request was not sent, because an earlier one needs a Human's decision.")

    def free_slot(self, cue: object) -> None:
        self.runtime.inbox.release(self.bot, self.id)

    def fence(self, cue: object) -> None:
        for intent in self.intents(PENDING) + self.intents(UNCERTAIN):
            intent.fire("supersede")
        if ask := self.ask_id:
            self.runtime.asks[ask].fire("withdraw")

    def cancel_run(self, cue: object) -> None:
        self.store.effects.append(Cancel(self.session_id, GRACE_SECONDS if self.turn else 0.0))

    @property
    def _turn_is_unconcluded(self) -> bool:
        return self.turn is not None and self.conclusion is None

    def _has_wake(self, *states: str) -> bool:
        return self.runtime.unfinished_intents.has(self.id, states, _wakes)

    def _notice(self, kind: NoticeKind, request: int, text: str) -> SourceEvent:
        events = self.runtime.events
        text, origin = well_formed(clip(text, MAX_TEXT_BYTES // 4)), Provenance.after(events[request])
        return events.add(Kind.NOTICE, self.bot, HOST, text, origin, session=self.id, about=self.ask_id, label=kind)


_wakes = attrgetter("wakes")
_INTERRUPTED = "The Assignment was interrupted before it finished. A request resumes it."
