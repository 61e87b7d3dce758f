"""The Assignment Runtime's commands: each turns a request, a report or an engine event into triggers."""

from collections.abc import Collection, Iterable, Mapping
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
from ...kernel.bots import Bot
from ...kernel.calls import ToolCaller, handles
from ...kernel.events import Kind, Provenance, SourceEvent
from ...kernel.kernel import Kernel
from ...kernel.ledger import LedgerEntry, fingerprint
from ...kernel.module import Module
from ...kernel.rows import Row
from ...machines import ask as ask_machine
from ...machines import delivery, liveness
from ...machines.liveness import Ending, Reporting
from ...tools import CreateAssignment, ReportToOrchestrator, Tool
from ...tools.assignments import Reported
from ...values import ids
from ...values.items import Actor, RequestMode
from ...values.text import MAX_NAME_CHARS, checked_name, clip
from ...values.wire import dumps
from ..inbox.inbox import Inbox
from ..registry.grants import Grants
from ..registry.memories import Memories
from ..registry.scopes import NO_SCOPE, Scopes
from ..registry.sessions import Session, Sessions
from ..registry.snapshots import Snapshots
from ..registry.usage import Usage
from ..registry.witnesses import Witnesses
from . import tables
from .ask import AskRow, not_open
from .assignment import Assignment
from .intent import Intent

_REQUESTS = {
    RequestMode.NEXT_TURN: liveness.NEXT_TURN,
    RequestMode.NEXT_STEP: liveness.NEXT_STEP,
    RequestMode.CONTEXT_UPDATE: liveness.CONTEXT_UPDATE,
}
_NOT_FOUND = {
    Finding.ABSENT: (delivery.MISS, "A request never reached the Assignment, and was not sent again. Send it anew."),
    Finding.UNKNOWN: (delivery.DOUBT, "Nobody can tell whether a request reached the Assignment. A Human must decide."),
}
_KEY_HOLDER = "SELECT id FROM assignments WHERE bot = ? AND scope = ? AND held_key = ?"
_UNFINISHED = "FROM intents INDEXED BY intents_unfinished WHERE unfinished"
_UNSENT = f"{_UNFINISHED} AND (state = 'pending' OR state = 'sending')"
_NEXT = "SELECT coalesce({}, {})".format(
    *(f"(SELECT min(id) {_UNFINISHED} AND session = ?1 AND state = '{state}')" for state in ("sending", "pending"))
)


class AssignmentCaller(ToolCaller):
    """An Assignment in the middle of a turn. All that it does is for the request that began that turn."""

    def __init__(self, assignment: Assignment, session: Session, tool: Tool[Any]) -> None:
        scope = assignment.module.scopes.of(assignment.bot, assignment.root)
        super().__init__(assignment.module.kernel, session, scope, assignment.turn or 0, tool)
        self.assignment = assignment

    def owns(self, root: int | None) -> bool:
        return self.assignment.module.scopes.of(self.bot_id, root) == self.scope

    def origin(self, cause: str | None) -> Provenance:
        return Provenance.after(self._kernel.events[self.assignment.request])

    def causes(self) -> list[int]:
        return [self.assignment.request]

    def _earlier(self) -> LedgerEntry | None:
        if not self.assignment.has_calls:
            return None
        return next(self._kernel.ledger.take([self.assignment.id], fingerprint(self._tool)[0]), None)

    def _record(self, entry: LedgerEntry, result: object) -> None:
        super()._record(entry, result)
        self.assignment.has_calls = True


class Assignments(Module):
    """The tables of Assignments, intents and asks. `dirty` holds the Sessions that may have an intent to send."""

    rows = (Assignment, AskRow, Intent)
    schema = tables.SCHEMA
    migrations = tables.MIGRATIONS
    invariants = tables.INVARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.assignments = self.table(Assignment)
        self.intents = self.table(Intent)
        self.asks = self.table(AskRow)
        self.inbox = kernel[Inbox]
        self.scopes = kernel[Scopes]
        self.snapshots = kernel[Snapshots]
        self.usage = kernel[Usage]
        self.witnesses = kernel[Witnesses]
        self.models: Collection[str] | None = None
        """The models that an Assignment may name, or None for any."""

    def slots(self) -> tuple[int, int]:
        """How many are held, and the Assignment Concurrency Limit."""
        held = self.store.value("SELECT count() FROM assignments WHERE holds_slot")
        return held, self.store.setting("assignment_limit")

    def free_slots(self) -> int:
        held, limit = self.slots()
        return limit - held

    def owned(self, bot: int | None, scope: int | None, session_id: str) -> Assignment:
        """An Assignment of a bot and scope, either of which may be None for any. Another's looks like none at all."""
        assignment = self.assignments.get(ids.number(ids.SESSION, session_id))
        if assignment is None or bot not in (None, assignment.bot) or scope not in (None, assignment.scope):
            raise Refused("not-found", f"There is no Assignment {clip(session_id, 80)!r}. List them to find its id.")
        return assignment

    def ask_of(self, assignment: Assignment, ask_id: str) -> AskRow:
        ask = self.asks.get(ids.number(ids.EVENT, ask_id))
        if ask is None or ask.session != assignment.id:
            raise not_open(f"{clip(ask_id, 80)!r} is not an ask of {assignment.public_id}", assignment.ask_id)
        return ask

    def create(self, bot: int, actor: Actor, tool: CreateAssignment, origin: Provenance) -> tuple[Intent, bool]:
        """Start a Session, or reuse the one that holds the key. Returns its intent, and whether it was reused."""
        if not tool.purpose.strip():
            raise invalid("purpose", "must say what to do")
        key = None if tool.continuity_key is None else checked_name("continuity_key", tool.continuity_key)
        scope = self.scopes.of(bot, origin.root)
        if key:
            for holder in self.assignments.find(_KEY_HOLDER, (bot, scope, key)):
                intent = self._intent(bot, holder.id, actor, tool.purpose, origin, RequestMode.NEXT_TURN)
                holder.fire(liveness.REUSE, intent)
                return intent, True
        if tool.model is not None and self.models is not None and tool.model not in self.models:
            allowed = ", ".join(self.models) or "none, so leave it out"
            raise Refused("model-not-allowed", f"{clip(tool.model, 80)!r} is not an allowed model. Allowed: {allowed}.")
        workspace = (
            None
            if tool.workspace is None
            else self.kernel[Grants].named(bot, self.scopes.home(origin.root), tool.workspace)
        )
        id, memories = self.store.next_id(), self.kernel[Memories]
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
        self.kernel[Sessions].records.insert(session)
        assignment = Assignment(id=id, bot=bot, root=origin.root, scope=scope, key=key, request=intent.request)
        self.assignments.draft(assignment).fire(liveness.CREATE, intent)
        return intent, False

    def request(self, assignment: Assignment, actor: Actor, text: str, mode: RequestMode, origin: Provenance) -> Intent:
        intent = self._intent(assignment.bot, assignment.id, actor, text, origin, mode)
        assignment.fire(_REQUESTS[mode], intent)
        return intent

    def send_answer(self, ask: AskRow, actor: Actor, text: str, origin: Provenance) -> Intent:
        """Answer an ask. An Orchestrator's answer and a Human's both take this path."""
        intent = self._intent(ask.bot, ask.session, actor, text, origin, RequestMode.NEXT_STEP, ask.id)
        ask.fire(ask_machine.ANSWER, intent)
        self.assignments[ask.session].fire(liveness.NEXT_STEP, intent)
        return intent

    # From Humans

    def answer(self, actor: Actor, ask_id: str, text: str) -> str:
        ask = self.asks.get(ids.number(ids.EVENT, ask_id))
        if ask is None:
            raise Refused("not-found", f"There is no ask {clip(ask_id, 80)!r}. List the open asks to find its id.")
        return f"{ids.EVENT}{self.send_answer(ask, actor, text, Provenance.after(self.events[ask.id])).request}"

    def stop_assignment(self, actor: str, bot: str | None, session_id: str) -> None:
        self.owned(None if bot is None else self.bots.named(bot).id, None, session_id).fire("stop")
        self.audit(actor, "stop_assignment", session_id)

    # From engines

    def ensure_running(self, session: Session, turn_id: str) -> None:
        self.assignments[session.id].fire(liveness.CALL, ids.number(ids.INTENT, turn_id))

    def call(self, session: Session, call: ToolCall, tool: Tool[Any]) -> object:
        self.ensure_running(session, call.turn_id)
        return AssignmentCaller(self.assignments[session.id], session, tool).call(self.snapshots.handler(session, call))

    @handles(ReportToOrchestrator, role=Role.ASSIGNMENT, replays=False)
    def report(self, caller: AssignmentCaller, tool: ReportToOrchestrator) -> Reported:
        assignment = caller.assignment
        assignment.fire(liveness.REPORT, Reporting(tool.state, tool.summary, tool.expects_reply, tool.artifacts))
        return Reported(f"{ids.EVENT}{assignment.report}", assignment.has_concluded())

    def boundary(self, session: Session, turn_id: str) -> int | None:
        """The id up to which its intents must be sent before its next step, if any are unsent."""
        self.ensure_running(session, turn_id)
        return self.store.next_id() if self.next_intent(session.id) else None

    def next_intent(self, session: int) -> int | None:
        """The intent in flight, else the oldest that waits."""
        id: int | None = self.store.value(_NEXT, (session,))
        return id

    def feed(self, session: Session, event: EngineEvent) -> None:
        assignment = self.assignments[session.id]
        if isinstance(event, Accepted):
            for intent in self._intents(session, [event.delivery_id]):
                intent.fire("accept")
        elif isinstance(event, TurnStarted):
            if intents := self._intents(session, event.delivery_ids):
                assignment.fire(liveness.START_TURN, [intent.id for intent in intents])
        elif isinstance(event, TurnEnded):
            assignment.fire(liveness.END_TURN, Ending(ids.number(ids.INTENT, event.turn_id), event.outcome, event.text))
        elif isinstance(event, RunEnded):
            assignment.fire(liveness.END_RUN, ids.number(ids.INTENT, event.delivery_id))
        elif isinstance(event, StepStarted):
            for intent in self._intents(session, event.delivery_ids):
                intent.fire("enter")

    def refused(self, session: Session, delivery_id: str, reason: str) -> None:
        for intent in self._intents(session, [delivery_id]):
            intent.fire(delivery.FAIL, f"A request was not delivered: {reason}")

    def reconcile(self, session: Session, findings: Mapping[str, Finding]) -> None:
        """Take what the engine's log says of the unsent intents of a Session that is at rest."""
        for intent in self._intents(session, findings):
            if (finding := findings[intent.public_id]) == Finding.ACCEPTED:
                intent.fire("accept")
            else:
                intent.fire(*_NOT_FOUND[finding])
        self.assignments[session.id].fire("recover")

    def cancelled(self, session: Session, turn_id: str | None) -> None:
        self.assignments[session.id].fire("converge")

    def root_of(self, session: Session) -> int | None:
        return self.assignments[session.id].root

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """Each Session that holds a slot or has unsent intents, with their ids."""
        found: dict[int, list[str]] = {
            id: [] for (id,) in self.store.all("SELECT id FROM assignments WHERE holds_slot")
        }
        for id, session in sorted(self.store.all(f"SELECT id, session {_UNSENT}")):
            found.setdefault(session, []).append(f"{ids.INTENT}{id}")
        return {f"{ids.SESSION}{session}": tuple(intents) for session, intents in found.items()}

    # As a module

    def on_seal(self) -> None:
        for admission in self.inbox.next_for_slots(self.free_slots):
            admission.fire("offer_slot")
        dirty, self.dirty = self.dirty, {}
        for session in dirty:
            if next := self.next_intent(session):
                self.intents[next].fire("send")

    def wake_all(self) -> None:
        self.dirty.update(dict.fromkeys(session for (session,) in self.store.all(f"SELECT session {_UNSENT}")))

    def is_running(self) -> bool:
        return self.slots()[0] > 0 or bool(self.store.all(f"SELECT 1 {_UNSENT} LIMIT 1"))

    def is_due(self) -> bool:
        return bool(self.inbox.next_for_slots(self.free_slots))

    def bot_rescoped(self, bot: int) -> None:
        """Give each Assignment to the scope of its work. Of those that now share a key, the latest keeps it."""
        rows = self.assignments.find("SELECT id FROM assignments WHERE active IN (0, 1) AND bot = ?", (bot,))
        rows.sort(key=lambda row: -row.id)
        held: set[tuple[int, str | None]] = set()
        for row in rows:
            row.scope = self._scope_of_all_work(row)
            while row.held_key and (row.scope, row.key) in held:
                row.key = f"{(row.key or '')[: MAX_NAME_CHARS // 2]}@{row.public_id}"
            held.add((row.scope, row.held_key))
            if ask := self.asks.get(row.ask_id):
                ask.scope = self.scopes.of(bot, ask.root)

    def _scope_of_all_work(self, assignment: Assignment) -> int:
        """The scope of every request that it has had, if they have one. Its history and its log hold them all."""
        if self.scopes.is_shared(assignment.bot):
            return 0
        roots = {root for (root,) in self.store.all("SELECT root FROM intents WHERE session = ?", (assignment.id,))}
        if purpose := self.events.get(self.kernel[Sessions][assignment.id].purpose):
            roots.add(purpose.root)
        homes = {self.scopes.home(root) for root in (assignment.root, *roots)}
        return homes.pop() if len(homes) == 1 else NO_SCOPE

    def bot_removed(self, actor: str, bot: Bot) -> None:
        sql = "SELECT id FROM assignments WHERE active IN (0, 1) AND bot = ? AND state <> 'stopped' ORDER BY +id"
        for assignment in self.assignments.find(sql, (bot.id,)):
            assignment.fire("stop")

    def born_with(self, event: SourceEvent) -> Iterable[Row]:
        if event.kind == Kind.REQUEST:
            return self.intents.find(
                f"SELECT id {_UNFINISHED} AND session = ? AND request = ?", (event.session, event.id)
            )
        return filter(None, [self.asks.get(event.id)])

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
        id = self.store.next_id()
        intent = Intent(id=id, bot=bot, root=origin.root, session=session, request=request.id, answer_to=ask)
        return self.intents.draft(intent)

    def _intents(self, session: Session, delivery_ids: Iterable[str]) -> list[Intent]:
        """The Session's own among these. An engine may name any."""
        intents = [self.intents.get(ids.number(ids.INTENT, id)) for id in delivery_ids]
        return [intent for intent in intents if intent and intent.session == session.id]
