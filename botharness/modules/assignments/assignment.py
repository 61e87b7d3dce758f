"""The row behind the liveness machine. Its id is the Session's."""

from typing import TYPE_CHECKING, Any, ClassVar

from attrs import define

from ...engines.protocol import Outcome, Primitive
from ...errors import Refused, invalid
from ...kernel.effects import Cancel
from ...kernel.events import HOST, Kind, Provenance, SourceEvent
from ...kernel.rows import Outline, Row
from ...machines import Refusal
from ...machines import liveness as machine
from ...machines.delivery import ACCEPTED, FAIL, PENDING, SENDING, STRANDED, UNCERTAIN, DeliveryModel
from ...machines.liveness import HOLDS_SLOT, IDLE, LIVENESS, STOPPED, Ending, LivenessModel, Reporting
from ...values import ids
from ...values.items import Actor, ActorKind, NoticeKind, ReportState
from ...values.text import MAX_TEXT_BYTES, clip, well_formed
from ..inbox.policy import Source
from .ask import AskRow
from .intent import Intent

if TYPE_CHECKING:
    from .runtime import Assignments

GRACE_SECONDS = 5.0

_IN_STATE = "FROM intents INDEXED BY intents_unfinished WHERE unfinished AND session = ? AND state = ?"
_HAS_WAKE = (
    "SELECT 1 FROM intents INDEXED BY intents_unfinished"
    " WHERE unfinished AND session = ? AND (state = ? OR state = ?) AND primitive <> 'inject' LIMIT 1"
)
_INTERRUPTED = "The Assignment was interrupted before it finished. A request resumes it."


@define(kw_only=True)
class Assignment(Row, LivenessModel):
    """An Assignment's Session, and whether it executes.

    `request` is the one that its reports answer, and `root` that request's. `run` is the last waking intent accepted,
    and `turn` the one that leads the open turn. `conclusion` is the kind of event, ask or report, that ended the latest
    turn, and `ask` is its latest ask. `has_calls` says that the ledger keeps some for it.
    """

    lifecycle = LIVENESS
    table_name = "assignments"
    prefix = ids.SESSION
    derived = ("holds_slot", "held_key", "active")
    outline = Outline(
        span="assignment run",
        rests=(machine.NEW, *machine.AT_REST, STOPPED),
        awaits={
            machine.STARTING: "waiting for the engine to accept a request",
            machine.RUNNING: "working",
            machine.ERROR: "its last run failed; a request resumes it",
            machine.STOPPING: "waiting for the engine to come to rest",
        },
        troubles=(machine.ERROR,),
        outlives_stories=True,
    )
    module: ClassVar["Assignments"]

    scope: int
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
    ask: int | None = None
    has_calls: bool = False

    @property
    def holds_slot(self) -> bool:
        return self.state in HOLDS_SLOT

    @property
    def held_key(self) -> str | None:
        return None if self.state == STOPPED else self.key

    @property
    def active(self) -> bool:
        """Whether the Directory lists it without the history filter."""
        return self.state != STOPPED and not (self.state == IDLE and self.conclusion == Kind.REPORT)

    @property
    def ask_id(self) -> int | None:
        """Its unsettled ask."""
        return ask.id if (ask := self.module.asks.get(self.ask)) and ask.unsettled else None

    def intents(self, state: str) -> list[Intent]:
        return self.module.intents.find(f"SELECT id {_IN_STATE} ORDER BY id", (self.id, state))

    def root_of(self, payload: object) -> int | None:
        return payload.root if isinstance(payload, Row) else self.root  # A request may be newer work than its own.

    def record(self, trigger: str, source: str, payload: Any) -> None:
        self.updated_at = self.store.now()
        Row.record(self, trigger, source, payload)

    def refusal(self, rule: Refusal, trigger: str) -> Refused:
        code, details = rule.code, {"session_id": self.public_id}
        match code:
            case "invalid-arguments":
                return invalid(
                    "expects_reply", "goes only with a state that waits. To ask, use blocked or waiting-human"
                )
            case "assignment-capacity":
                active, limit = self.module.slots()
                message = f"{active} Assignments are working and the limit is {limit}. Try again when one has finished."
                return Refused(code, message, True, {"active": active, "limit": limit})
            case "key-busy":
                message = f"{self.public_id} holds that key and is {self.state}. Send it a request, or use another key."
                return Refused(code, message, True, details)
            case "needs-repair":
                message = (
                    f"Nobody knows whether {self.public_id} got its last request. A Human must decide; or stop it."
                )
            case "assignment-stopped":
                message = f"{self.public_id} was stopped for good. New work needs a new Assignment."
            case _:
                message = "This turn has ended. Return now; the Session resumes on its next request."
        return Refused(code, message, details=details)

    def notify(self, kind: NoticeKind, request: int, text: str, *, hold: bool = False) -> int:
        """Tell the Orchestrator what became of `request`, and return the notice's id."""
        notice = self._notice(kind, request, text)
        self.module.inbox.report(notice, Source.NOTICE, hold=hold)
        return notice.id

    # Guards

    def has_free_slot(self) -> bool:
        return self.module.free_slots() > 0

    def needs_repair(self) -> bool:
        return bool(self.store.all(f"SELECT 1 {_IN_STATE} LIMIT 1", (self.id, UNCERTAIN)))

    def has_unsent_wake(self) -> bool:
        return self._has_wake(PENDING, SENDING)

    def has_failed(self) -> bool:
        return self.failed or self._turn_is_unconcluded or self._has_wake(ACCEPTED, ACCEPTED)

    def is_new_turn(self, intents: list[int]) -> bool:
        return self.module.intents[intents[-1]].state in (ACCEPTED, STRANDED)

    def is_current_turn(self, turn: int) -> bool:
        return turn == self.turn

    def ends_current_turn(self, ending: Ending) -> bool:
        return ending.turn == self.turn

    def is_current_run(self, intent: int) -> bool:
        return intent == self.run

    def expects_reply(self, report: Reporting) -> bool:
        return report.expects_reply

    def names_a_wait(self, report: Reporting) -> bool:
        return report.state in (ReportState.BLOCKED, ReportState.WAITING_HUMAN)

    def is_terminal(self, report: Reporting) -> bool:
        return report.state in (ReportState.COMPLETED, ReportState.FAILED)

    def has_concluded(self) -> bool:
        return self.conclusion is not None

    def ended_well(self, ending: Ending) -> bool:
        return ending.outcome == Outcome.COMPLETED

    # Actions

    def queue_followup(self, intent: DeliveryModel) -> None:
        if self.turn is None:
            self.request, self.root = intent.request, intent.root
        intent.queue(Primitive.FOLLOWUP)

    def queue_steer(self, intent: DeliveryModel) -> None:
        intent.queue(Primitive.STEER)

    def queue_inject(self, intent: DeliveryModel) -> None:
        intent.queue(Primitive.INJECT)

    def extend_run(self, intent: DeliveryModel) -> None:
        self.run = intent.id

    def open_turn(self, intents: list[int]) -> None:
        leader = self.module.intents[intents[-1]]
        self.turn, self.request, self.root = leader.id, leader.request, leader.root
        self.conclusion, self.failed, self.turns = None, False, self.turns + 1
        self.started_at, self.ended_at, self.outcome = self.store.now(), None, None
        for intent in self.module.intents.each(intents):
            intent.fire("enter")

    def store_ask(self, report: Reporting) -> None:
        self.module.inbox.report(self._report(Kind.ASK, report), Source.ASK, closes=self.ask_id)

    def store_result(self, report: Reporting) -> None:
        self.module.inbox.report(self._report(Kind.REPORT, report), Source.REPORT, hold=True, closes=self.ask_id)

    def store_progress(self, report: Reporting) -> None:
        source = Source.PROGRESS if report.state == ReportState.PROGRESS else Source.REPORT
        self.module.inbox.report(self._report(Kind.REPORT, report), source, foldable=True)

    def supersede_ask(self) -> None:
        if ask := self.module.asks.get(self.ask_id):
            ask.fire("supersede")

    def withdraw_ask(self) -> None:
        if ask := self.module.asks.get(self.ask_id):
            ask.fire("withdraw")

    def open_ask(self) -> None:
        event = self.module.events[self.report or 0]
        scope = self.module.scopes.of(self.bot, event.root)
        self.ask = self.module.asks.insert(
            AskRow(id=event.id, bot=self.bot, root=event.root, scope=scope, session=self.id)
        ).id

    def conclude_turn(self) -> None:
        self.conclusion = self.module.events[self.report or 0].kind

    def close_turn(self, ending: Ending) -> None:
        self._end_turn(ending.turn, ending.outcome)

    def abandon_turn(self) -> None:
        if self.turn is not None:
            self._end_turn(self.turn, Outcome.INTERRUPTED)

    def record_settled(self, ending: Ending) -> None:
        if self.conclusion == Kind.REPORT:
            self._notice(NoticeKind.SETTLED, self.request, ending.text)

    def notify_settled(self, ending: Ending) -> None:
        text = ending.text or "The Assignment ended its turn without a report."
        self.notify(NoticeKind.SETTLED, self.request, text, hold=True)

    def notify_failure(self, ending: Ending) -> None:
        self.failed = True
        self.notify(NoticeKind(ending.outcome), self.request, ending.text or _INTERRUPTED, hold=True)

    def notify_cut_short(self) -> None:
        """Send one notice for each root whose request had no turn, or whose turn never ended."""
        owed = {self.root: self.request} if self._turn_is_unconcluded else {}
        for intent in self.intents(ACCEPTED):
            if intent.wakes:
                owed.setdefault(intent.root, intent.request)
                intent.fire("strand")
        for request in owed.values():
            self.failed = True
            self.notify(NoticeKind.INTERRUPTED, request, _INTERRUPTED)

    def notify_stopped(self) -> None:
        for intent in self.intents(ACCEPTED):
            intent.fire("strand")
        self._drop_calls()
        self.notify(NoticeKind.STOPPED, self.request, "The Assignment was stopped.")

    def fail_unsent(self) -> None:
        for intent in self.intents(PENDING):
            intent.fire(FAIL, "A request was not sent, because an earlier one needs a Human's decision.")

    def free_slot(self) -> None:
        self.module.inbox.release(self.id)

    def fence(self) -> None:
        for intent in self.intents(PENDING) + self.intents(UNCERTAIN):
            intent.fire("supersede")

    def cancel_run(self) -> None:
        has_work_to_save = self.turn and not self.module.events[self.request].is_blank
        self.store.effects.append(Cancel(self.public_id, GRACE_SECONDS if has_work_to_save else 0.0))

    @property
    def _turn_is_unconcluded(self) -> bool:
        return self.turn is not None and self.conclusion is None

    def _has_wake(self, state: str, or_state: str) -> bool:
        return bool(self.store.all(_HAS_WAKE, (self.id, state, or_state)))

    def _end_turn(self, turn: int, outcome: str) -> None:
        self.turn, self.ended_at, self.outcome = None, self.store.now(), outcome
        if outcome != Outcome.COMPLETED:
            self.module.usage.end_subagents(self.id)
        if self.has_calls:
            ledger = self.module.kernel.ledger
            if outcome == Outcome.COMPLETED or self.conclusion:
                self._drop_calls()
            else:
                ledger.keep(turn, self.id)  # The turn that resumes it may make them again.
            ledger.drop(turn)

    def _drop_calls(self) -> None:
        if self.has_calls:
            self.module.kernel.ledger.drop(self.id)
            self.has_calls = False

    def _report(self, kind: Kind, report: Reporting) -> SourceEvent:
        events, actor = self.module.events, Actor(self.public_id, ActorKind.ASSIGNMENT)
        origin, details = Provenance.after(events[self.request]), {"artifacts": report.artifacts}
        event = events.add(
            kind, self.bot, actor, report.summary, origin, session=self.id, label=report.state, details=details
        )
        self.report = event.id
        return event

    def _notice(self, kind: NoticeKind, request: int, text: str) -> SourceEvent:
        events = self.module.events
        text, origin = well_formed(clip(text, MAX_TEXT_BYTES // 4)), Provenance.after(events[request])
        return events.add(Kind.NOTICE, self.bot, HOST, text, origin, session=self.id, about=self.ask_id, label=kind)
