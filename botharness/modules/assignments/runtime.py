"""The Assignment Runtime's commands: each turns a request, a report or an engine event into triggers."""

from collections.abc import Collection, Mapping
from typing import Any

from ...engines.protocol import (
    Accepted,
    EngineEvent,
    Finding,
    Role,
    RunEnded,
    StepStarted,
    ToolCall,
    TurnEnded,
    TurnStarted,
)
from ...errors import Refused, invalid
from ...kernel.events import Events, Kind, Provenance
from ...machines.ask import UNSETTLED
from ...machines.delivery import PENDING, SENDING, UNFINISHED
from ...store.rows import Table
from ...store.shortlist import Shortlist
from ...store.store import Store
from ...tools import CreateAssignment, ReportToOrchestrator, Tool
from ...tools.assignments import Reported
from ...values import ids
from ...values.items import Actor, ActorKind, ReportState, RequestMode
from ...values.text import checked_name, clip
from ...values.wire import dumps
from ..inbox.inbox import Inbox
from ..inbox.policy import Source
from ..registry import Registry
from ..registry.sessions import Session
from .ask import AskRow, not_open
from .assignment import Assignment
from .intent import Intent

_WAITING = (ReportState.BLOCKED, ReportState.WAITING_HUMAN)
_TERMINAL = (ReportState.COMPLETED, ReportState.FAILED)
_REQUEST_TRIGGERS = {mode: mode.replace("-", "_") for mode in RequestMode}
_FINDINGS = {
    Finding.ACCEPTED: ("accept", None),
    Finding.ABSENT: ("miss", "A request never reached the Assignment, and was not sent again. Send it anew."),
    Finding.UNKNOWN: ("doubt", "Nobody can tell whether a request reached the Assignment. A Human must decide."),
}


class Assignments:
    def __init__(self, store: Store, events: Events, registry: Registry, inbox: Inbox) -> None:
        self.rows = Table(store, "assignments", Assignment, runtime=self)
        self.intents = Table(store, "intents", Intent, runtime=self)
        self.unfinished_intents = Shortlist(self.intents, "session", "state", UNFINISHED, where="unfinished")
        self.asks = Table(store, "asks", AskRow, runtime=self)
        self.unsettled_asks = Shortlist(self.asks, "session", "state", UNSETTLED, where="unsettled")
        self.events = events
        self.registry = registry
        self.inbox = inbox
        self.models: Collection[str] | None = None
        """The models that an Assignment may name, or None for any."""
        self.halted = False
        self.stirred: dict[int, None] = {}
        """The Sessions that may have an intent to send since the last commit."""
        self._store = store
        registry.snapshots.role_tools[Role.ASSIGNMENT] = (ReportToOrchestrator.tool_name,)

    def slots(self) -> tuple[int, int]:
        """How many are held, and the Assignment Concurrency Limit."""
        held = self._store.value("SELECT count() FROM assignments WHERE holds_slot")
        return held, self._store.setting("assignment_limit")

    def free_slots(self) -> int:
        held, limit = self.slots()
        return limit - held

    def owned(self, bot: int | None, session_id: str) -> Assignment:
        """A bot's Assignment; another bot's looks like one that does not exist. With `bot` None, anyone's."""
        assignment = self.rows.get(ids.number(ids.SESSION, session_id))
        if assignment is None or bot not in (None, assignment.bot):
            raise Refused("not-found", f"There is no Assignment {clip(session_id, 80)!r}. List them to find its id.")
        return assignment

    def ask_of(self, assignment: Assignment, ask_id: str) -> AskRow:
        ask = self.asks.get(ids.number(ids.EVENT, ask_id))
        if ask is None or ask.session != assignment.id:
            raise not_open(f"{clip(ask_id, 80)!r} is not an ask of {assignment.session_id}", assignment.ask_id)
        return ask

    def create(self, bot: int, actor: Actor, tool: CreateAssignment, origin: Provenance) -> tuple[Intent, bool]:
        """Start a Session, or reuse the one that holds the key. Returns its intent, and whether it was reused."""
        if not tool.purpose.strip():
            raise invalid("purpose", "must say what to do")
        key = None if tool.continuity_key is None else checked_name("continuity_key", tool.continuity_key)
        if key:
            for holder in self.rows.find("SELECT id FROM assignments WHERE bot = ? AND held_key = ?", (bot, key)):
                intent = self._intent(bot, holder.id, actor, tool.purpose, origin, RequestMode.NEXT_TURN)
                holder.fire("reuse", intent)
                return intent, True
        if tool.model is not None and self.models is not None and tool.model not in self.models:
            allowed = ", ".join(self.models) or "none, so leave it out"
            raise Refused("model-not-allowed", f"{clip(tool.model, 80)!r} is not an allowed model. Allowed: {allowed}.")
        workspace = None if tool.workspace is None else self.registry.grants.named(bot, tool.workspace)
        id, memories = self._store.next_id(), self.registry.memories
        intent = self._intent(bot, id, actor, tool.purpose, origin, RequestMode.NEXT_TURN)
        session = Session(
            id,
            bot,
            Role.ASSIGNMENT,
            has_persona=bool(memories.required(bot) if tool.memory else memories.of_bot(bot)),
            purpose=intent.request,
            workspace=workspace,
            model=tool.model,
            dependencies=dumps(tool.dependencies) if tool.dependencies else None,
            memory=tool.memory,
            source=origin.root if tool.read_channel else None,
        )
        self.registry.sessions.add(session)
        self.unfinished_intents.begin(id)
        self.unsettled_asks.begin(id)
        self.rows.new(id, bot=bot, root=origin.root, key=key, request=intent.request).fire("create", intent)
        return intent, False

    def request(self, assignment: Assignment, actor: Actor, text: str, mode: RequestMode, origin: Provenance) -> Intent:
        intent = self._intent(assignment.bot, assignment.id, actor, text, origin, mode)
        assignment.fire(_REQUEST_TRIGGERS[mode], intent)
        return intent

    def answer(self, ask: AskRow, actor: Actor, text: str, origin: Provenance) -> Intent:
        """The one path of every answer, an Orchestrator's or a Human's."""
        intent = self._intent(ask.bot, ask.session, actor, text, origin, RequestMode.NEXT_STEP, ask.id)
        ask.fire("answer", intent)
        self.rows[ask.session].fire("next_step", intent)
        return intent

    def call(self, session: Session, call: ToolCall, tool: Tool[Any]) -> object:
        assignment = self.rows[session.id]
        assignment.fire("call", call.turn_id)
        self.registry.snapshots.check_scope(session, call.subagent_id, tool)
        if isinstance(tool, ReportToOrchestrator):
            return self._report(assignment, tool)
        return self.registry.snapshots.call_optional(session, tool, [assignment.request])

    def next_intent(self, session: int) -> int | None:
        """The intent in flight, else the oldest that waits."""
        find = self.unfinished_intents.find
        for intent in find(session, (SENDING,), 1) or find(session, (PENDING,), 1):
            return intent.id
        return None

    def feed(self, session: int, event: EngineEvent) -> None:
        if isinstance(event, Accepted):
            self._fire_intent(session, event.delivery_id, "accept")
        elif isinstance(event, TurnStarted):
            if intents := self._intents(session, event.delivery_ids):
                self.rows[session].fire("start_turn", intents)
        elif isinstance(event, TurnEnded):
            self.rows[session].fire("end_turn", event)
        elif isinstance(event, RunEnded):
            self.rows[session].fire("end_run", event.delivery_id)
        elif isinstance(event, StepStarted):
            for intent in self._intents(session, event.delivery_ids):
                intent.fire("enter")

    def refused(self, session: int, delivery_id: str, reason: str) -> None:
        self._fire_intent(session, delivery_id, "fail", f"A request was not delivered: {reason}")

    def reconcile(self, session: int, findings: Mapping[str, Finding]) -> None:
        """The Session is at rest, and this is what the engine's log says of its unsent intents."""
        for delivery_id, finding in findings.items():
            self._fire_intent(session, delivery_id, *_FINDINGS[finding])
        self.rows[session].fire("recover")

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """Each Session that holds a slot or has unsent intents, with their ids."""
        found: dict[int, list[str]] = {
            id: [] for (id,) in self._store.all("SELECT id FROM assignments WHERE holds_slot")
        }
        for id, session in sorted(self._store.all(f"SELECT id, session {_UNSENT}")):
            found.setdefault(session, []).append(f"{ids.INTENT}{id}")
        return {f"{ids.SESSION}{session}": tuple(intents) for session, intents in found.items()}

    def is_busy(self) -> bool:
        return self.slots()[0] > 0 or bool(self._store.all(f"SELECT 1 {_UNSENT} LIMIT 1"))

    def unstopped(self, bot: int) -> list[Assignment]:
        sql = "SELECT id FROM assignments WHERE active IN (0, 1) AND bot = ? AND state <> 'stopped' ORDER BY +id"
        return self.rows.find(sql, (bot,))

    def needing_repair(self) -> list[Intent]:
        """Uncertain intents, and failed answers to asks that are still unsettled."""
        return self.intents.find(
            "SELECT id FROM intents INDEXED BY intents_unfinished WHERE unfinished AND state = 'uncertain'"
            " UNION ALL SELECT failure FROM asks WHERE unsettled AND failure IS NOT NULL"
        )

    def stir_all(self) -> None:
        self.stirred.update(dict.fromkeys(session for (session,) in self._store.all(f"SELECT session {_UNSENT}")))

    def dispatch(self) -> None:
        """Begin each stirred Session's next send. This runs last in a transaction, so it sees any stop in it."""
        stirred, self.stirred = self.stirred, {}
        for session in stirred:
            if next := self.next_intent(session):
                self.intents[next].fire("send")

    def _report(self, assignment: Assignment, tool: ReportToOrchestrator) -> Reported:
        asks, terminal = tool.expects_reply, tool.state in _TERMINAL
        if asks and tool.state not in _WAITING:
            raise invalid("expects_reply", f"cannot go with state {tool.state}. To ask, use blocked or waiting-human")
        kind, concludes = Kind.ASK if asks else Kind.REPORT, asks or terminal
        event = self.events.add(
            kind,
            assignment.bot,
            Actor(assignment.session_id, ActorKind.ASSIGNMENT),
            tool.summary,
            Provenance.after(self.events[assignment.request]),
            session=assignment.id,
            label=tool.state,
            details={"artifacts": tool.artifacts},
        )
        older = assignment.ask_id if concludes else None
        source = Source.ASK if asks else Source.PROGRESS if tool.state == ReportState.PROGRESS else Source.REPORT
        self.inbox.report(event, source, hold=terminal, foldable=not concludes, closes=older)
        if older:
            self.asks[older].fire("supersede" if asks else "withdraw")
        if asks:
            self.unsettled_asks.add(self.asks.new(event.id, bot=assignment.bot, root=event.root, session=assignment.id))
        assignment.report, assignment.updated_at = event.id, event.at
        assignment.save()
        if concludes:
            assignment.fire("conclude", kind)
        return Reported(f"{ids.EVENT}{event.id}", concludes)

    def _intent(
        self,
        bot: int,
        session: int,
        actor: Actor,
        text: str,
        origin: Provenance,
        mode: RequestMode,
        ask: int | None = None,
    ) -> Intent:
        request = self.events.add(Kind.REQUEST, bot, actor, text, origin, session=session, about=ask, label=mode)
        id = self._store.next_id()
        return self.intents.new(id, bot=bot, root=origin.root, session=session, request=request.id, answer_to=ask)

    def _intents(self, session: int, delivery_ids: Collection[str]) -> list[Intent]:
        intents = []
        for id in delivery_ids:
            if (intent := self.intents.get(ids.number(ids.INTENT, id))) and intent.session == session:
                intents.append(intent)
        return intents

    def _fire_intent(self, session: int, delivery_id: str, trigger: str, reason: str | None = None) -> None:
        for intent in self._intents(session, (delivery_id,)):
            intent.fire(trigger, reason)
        self.stirred[session] = None


_UNSENT = "FROM intents INDEXED BY intents_unfinished WHERE unfinished AND (state = 'pending' OR state = 'sending')"
