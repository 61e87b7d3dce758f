"""The kernel: the deep modules on one store. It is synchronous, and does no I/O but SQLite.

Its driver (the Host, or the model checker) begins a transaction, applies events to it with
`store.apply`, calls `seal`, commits, and only then acts on `store.take_effects()`.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..engines.protocol import Delivery, EngineEvent, Finding, Role, SubagentChanged, TokensUsed, ToolCall
from ..errors import Refused
from ..modules.assignments.directory import Directory
from ..modules.assignments.runtime import Assignments
from ..modules.inbox.inbox import Inbox
from ..modules.inbox.ledger import POSTPONING
from ..modules.inbox.policy import Source, Wake
from ..modules.messaging import Messaging
from ..modules.orchestrator.calls import Calls
from ..modules.orchestrator.control import Control
from ..modules.orchestrator.orchestrator import Moment
from ..modules.orchestrator.runtime import Orchestrators
from ..modules.orchestrator.talk import Talk
from ..modules.registry import Registry
from ..schema import FORMAT, LAST_ID
from ..store.store import Store
from ..tools import parse_tool
from ..values import ids
from ..values.items import Actor
from ..values.text import clip, well_formed
from .effects import Cancel
from .events import Events, Provenance
from .journal import Journal
from .repairs import Repairs

Result = TypeVar("Result")
APPLICATION = "application"
"""The actor of a change when the caller names none."""

Findings = Mapping[str, Finding]


class Kernel:
    def __init__(self, path: Path | None, clock: Callable[[], float], *, readonly: bool = False) -> None:
        self.store = store = Store(path, FORMAT, clock, f"SELECT max(id) FROM ({LAST_ID})", readonly=readonly)
        self.events = events = Events(store)
        registry = Registry(store, events)
        self.bots, self.sessions, self.grants = registry.bots, registry.sessions, registry.grants
        self.memories, self.usage = registry.memories, registry.usage
        self.inbox = inbox = Inbox(store, events, self.bots)
        self.messaging = Messaging(store, events, self.bots, inbox)
        self.outbox = self.messaging.outbox
        self.assignments = assignments = Assignments(store, events, registry, inbox)
        self.directory = Directory(store, assignments)
        self.orchestrators = Orchestrators(store, registry, inbox)
        self.repairs = Repairs(store, self.bots, inbox, assignments, self.outbox)
        self.journal = Journal(store, self.bots, events)
        tools = Talk(self.messaging, inbox, events).handlers | Control(assignments, self.directory, inbox).handlers
        self.calls = Calls(inbox, events, assignments, tools)
        registry.snapshots.optional.append(self.messaging.channels)

    def seal(self) -> bool:
        """End a transaction by starting whatever its events made possible. True if there are effects to act on."""
        for admission in self.inbox.recallable(self.assignments.free_slots):
            admission.fire("recall")
        self.outbox.dispatch()
        self.assignments.dispatch()
        self.orchestrators.dispatch()
        self.store.flush()
        return bool(self.store.effects)

    def command(self, actor: str, work: Callable[..., Result], *args: Any) -> Result | Refused:
        """Run a command. A refusal is returned, and leaves nothing behind but its line in the audit trail."""
        try:
            return self.store.apply(work, *args)
        except Refused as refusal:
            self.store.audit(actor, work.__name__, refusal.message, refusal.code)
            return refusal

    # Opening and closing

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """The Sessions to bring to rest before `restart`, each with the delivery ids to look up."""
        return self.orchestrators.unfinished() | self.assignments.unfinished()

    def restart(self, findings: Mapping[str, Findings]) -> None:
        """The first event of every Host: what the engine says of all that `unfinished` named."""
        for session_id, found in findings.items():
            self.reconciled(session_id, found)
        self.outbox.restart()
        self.tick()
        self.inbox.stir_all()

    def tick(self) -> None:
        """An `Alarm` rang."""
        self.inbox.tick()
        self.outbox.tick()

    def halt(self) -> None:
        """Start no turn, delivery or send until `proceed`. This is not stored."""
        self.orchestrators.halted = self.assignments.halted = self.outbox.halted = True

    def proceed(self) -> None:
        self.orchestrators.halted = self.assignments.halted = self.outbox.halted = False
        self._stir_all()

    def is_running(self) -> bool:
        """Whether a turn, a stop or a send is under way."""
        busy = self.assignments.is_busy() or self.orchestrators.is_busy() or self.outbox.is_sending()
        return busy and not self.store.setting("paused")

    def is_busy(self) -> bool:
        """Whether a turn, retry or stop runs or is due."""
        if self.store.setting("paused"):
            return False
        inbox = self.inbox
        # This may run before `seal`, so it counts what that is about to start.
        due = any(map(inbox.inputs.is_due, inbox.stirred)) or bool(inbox.recallable(self.assignments.free_slots))
        return due or self.is_running() or inbox.has_timed_work() or self.outbox.is_busy()

    # From engines

    def feed(self, event: EngineEvent) -> None:
        session = self.sessions.named(event.session_id)
        is_assignment = session.role == Role.ASSIGNMENT
        if isinstance(event, TokensUsed):
            row = self.assignments.rows[session.id] if is_assignment else self.orchestrators.rows[session.bot]
            self.usage.add_tokens(session.id, row.root, event)
        elif isinstance(event, SubagentChanged):
            self.usage.note_subagent(session.id, event)
        elif is_assignment:
            self.assignments.feed(session.id, event)
        else:
            self.orchestrators.feed(session.bot, event)

    def call(self, call: ToolCall) -> object:
        """A tool's result, its `Errand`, or its refusal."""
        session = self.sessions.named(call.session_id)
        try:
            tool = parse_tool(call.name, call.arguments)
            if session.role == Role.ASSIGNMENT:
                return self.store.apply(self.assignments.call, session, call, tool)
            return self.store.apply(self.calls.call, self.orchestrators.rows[session.bot], session, call, tool)
        except Refused as refusal:
            self.store.audit(call.session_id, well_formed(clip(str(call.name), 80)), refusal.message, refusal.code)
            if refusal.code in POSTPONING:
                self.calls.postpone(self.orchestrators.rows[session.bot], tool, refusal.code)
            return refusal

    def ensure_running(self, session_id: str, turn_id: str) -> None:
        session = self.sessions.named(session_id)
        if session.role == Role.ASSIGNMENT:
            self.assignments.rows[session.id].fire("call", turn_id)
        else:
            self.orchestrators.rows[session.bot].fire("call", Moment(turn_id))

    def boundary(self, session_id: str, turn_id: str) -> Delivery | int | None:
        """An Orchestrator's steer, if any; or the id up to which an Assignment's intents must be sent first."""
        session = self.sessions.named(session_id)
        if session.role == Role.ORCHESTRATOR:
            return self.orchestrators.boundary(session.bot, turn_id)
        self.ensure_running(session_id, turn_id)
        return self.store.next_id() if self.assignments.next_intent(session.id) else None

    def has_unsent(self, session_id: str, up_to: int) -> bool:
        return (self.assignments.next_intent(self.sessions.named(session_id).id) or up_to + 1) <= up_to

    # What became of an effect

    def refused(self, session_id: str, delivery_id: str, reason: str) -> None:
        """The engine proved that it did not accept a delivery."""
        session, reason = self.sessions.named(session_id), well_formed(clip(reason, 500))
        if session.role == Role.ASSIGNMENT:
            self.assignments.refused(session.id, delivery_id, reason)
        else:
            self.orchestrators.refused(session.bot, delivery_id, reason)

    def reconciled(self, session_id: str, findings: Findings) -> None:
        """After a break, the Session was brought to rest and these deliveries were looked up."""
        session = self.sessions.named(session_id)
        if session.role == Role.ASSIGNMENT:
            self.assignments.reconcile(session.id, findings)
        else:
            self.orchestrators.reconcile(session.bot, findings)

    def cancelled(self, cancel: Cancel) -> None:
        session = self.sessions.named(cancel.session_id)
        if cancel.turn_id is None:
            self.assignments.rows[session.id].fire("converge")
        else:
            self.orchestrators.converge(session.bot, cancel.turn_id)

    # From the application and Humans

    def add_bot(self, name: str, instructions: str | None, model: str | None) -> None:
        id = self.bots.find(name)
        if id is None:
            self.orchestrators.add(self.bots.add(name, instructions, model))
        elif self.bots.update(id, instructions or self.bots[id].instructions, model or self.bots[id].model):
            self.store.audit(APPLICATION, "add_bot", f"{name}: new instructions or model")

    def update_bot(self, actor: str, name: str, instructions: str | None, model: str | None) -> bool:
        changed = self.bots.update(self.bots.named(name).id, instructions, model)
        if changed:
            self.renew_orchestrator(actor, name)
        return changed

    def remove_bot(self, actor: str, name: str) -> None:
        bot = self.bots.named(name).id
        for grant in self.grants.in_force(bot):
            self.grants.revoke(actor, grant.id)
        self.memories.detach(actor, name)
        self.messaging.accounts.release(actor, bot)
        self.bots.remove(bot)
        for assignment in self.assignments.unstopped(bot):
            assignment.fire("stop")
        self.orchestrators.rows[bot].fire("retire")
        self.store.audit(actor, "remove_bot", name)

    def answer(self, actor: Actor, ask_id: str, text: str) -> str:
        ask = self.assignments.asks.get(ids.number(ids.EVENT, ask_id))
        if ask is None:
            raise Refused("not-found", f"There is no ask {clip(ask_id, 80)!r}. List the open asks to find its id.")
        return f"{ids.EVENT}{self.assignments.answer(ask, actor, text, Provenance.after(self.events[ask.id])).request}"

    def stop_assignment(self, actor: str, bot: str | None, session_id: str) -> None:
        self.assignments.owned(None if bot is None else self.bots.named(bot).id, session_id).fire("stop")
        self.store.audit(actor, "stop_assignment", session_id)

    def abort_turn(self, actor: str, bot: str) -> None:
        self.orchestrators.rows[self.bots.named(bot).id].fire("abort")
        self.store.audit(actor, "abort_turn", bot)

    def renew_orchestrator(self, actor: str, bot: str) -> None:
        self.orchestrators.rows[self.bots.named(bot).id].fire("renew")
        self.store.audit(actor, "renew_orchestrator", bot)

    def configure(self, actor: str, name: str, value: int) -> None:
        self.store.set_setting(name, value)
        self.store.audit(actor, "configure", f"{name}={value}")

    def resume(self, actor: str) -> None:
        """Let a restored profile run."""
        if self.store.setting("paused"):
            self.configure(actor, "paused", 0)
            self._stir_all()

    def set_wake(self, actor: str, bot: str, source: Source, wake: Wake | None) -> None:
        self.inbox.policy.override(self.bots.named(bot).id, source, wake)
        self.store.audit(actor, "set_wake", f"{bot}: {source}={wake or 'default'}")

    def _stir_all(self) -> None:
        self.inbox.stir_all()
        self.outbox.stir_all()
        self.assignments.stir_all()
