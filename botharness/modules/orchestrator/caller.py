"""An Orchestrator's tool calls: whose work each is, and whether an earlier attempt already made it."""

import json
from collections.abc import Iterable
from typing import Any

from attrs import evolve

from ...errors import Refused
from ...kernel.calls import Recorded, ToolCaller
from ...kernel.events import Kind, Provenance
from ...kernel.ledger import LedgerEntry, fingerprint
from ...tools import ChannelSend, Reply, SendAssignmentRequest, SendDm, StopAssignment, Tool
from ...tools.messaging import Sent
from ...values import ids
from ...values.items import Actor, ActorKind, RequestMode
from ..assignments.ask import AskRow
from ..assignments.runtime import Assignments
from ..inbox.admission import Admission
from ..registry.sessions import Session
from .orchestrator import Orchestrator


class OrchestratorCaller(ToolCaller):
    """An Orchestrator in the middle of a turn, which may hold the work of several people."""

    def __init__(self, orchestrator: Orchestrator, session: Session, tool: Tool[Any]) -> None:
        super().__init__(orchestrator.module.kernel, session, orchestrator.scope, orchestrator.turn or 0, tool)
        self.orchestrator = orchestrator
        self.seen = orchestrator.seen()
        self._inbox = orchestrator.module.inbox
        self._events = self._kernel.events

    @property
    def actor(self) -> Actor:
        return Actor(self.bot, ActorKind.BOT)

    @property
    def hops(self) -> int:
        """The highest in the turn, so that naming an older cause cannot reset the count."""
        return max([self._events[item.event].hops for item in self.seen])

    def given(self, item_id: str) -> Admission:
        number = ids.number(ids.EVENT, item_id)
        for item in self.seen:
            if item.event == number:
                return item
        return self._inbox.given(self.bot_id, self.scope, item_id)

    def owns(self, root: int | None) -> bool:
        return self._inbox.scopes.of(self.bot_id, root) == self.scope

    def may_answer(self, ask: AskRow) -> bool:
        """Whether an ask is about its scope's work, or was passed on to that scope."""
        return self.owns(ask.root) or self._was_passed(ask.id)

    def may_resume(self, session_id: str) -> bool:
        """Whether this turn holds a notice from that Assignment, which then owes it work even if it has no scope."""
        session = ids.number(ids.SESSION, session_id)
        return any(item.session == session and self._events[item.event].kind == Kind.NOTICE for item in self.seen)

    def origin_of_answer(self, ask: AskRow, cause: str | None) -> Provenance:
        """Whose work an answer is. One to an ask that was passed on belongs to the work that asked."""
        if self.owns(ask.root):
            return self.origin(cause or ask.public_id)
        if not self._was_passed(ask.id):
            self.given(ask.public_id)  # It raises, as for any item of another scope.
        origin = Provenance.after(self._events[ask.id])
        return evolve(origin, hops=max(origin.hops, self.hops))

    def origin(self, cause: str | None, session: int | None = None) -> Provenance:
        """Whose work a call is: the named item's, that Assignment's if in this turn, or the turn's only root's."""
        if cause is not None:
            return self.origin_of(self.given(cause))
        items = [item for item in self.seen if session and item.session == session] or self.seen
        roots = list(dict.fromkeys(f"{ids.EVENT}{item.root}" for item in items))
        if len(roots) > 1:
            message = f"This turn holds work for {', '.join(roots)}. Say which this is for, with cause."
            raise Refused("cause-required", message, details={"roots": roots})
        return self.origin_of(items[-1])

    def origin_of(self, item: Admission) -> Provenance:
        event = self._events[item.event]
        return Provenance(event.id, item.root, event.chain, max(event.hops, self.hops))

    def causes(self) -> list[int]:
        return [self.seen[-1].event] if self._only_root else [item.event for item in self.seen]

    def replay_key(self) -> str:
        store = self._kernel.store
        if not (entry := self._earlier()):
            id = store.next_id()
            result = {"key": f"{store.setting('profile_id')}/{id}/{store.now()!r}", "note": "Begun. Safe to repeat."}
            entry = self._entry(id, Recorded(result, self._only_root))
        self._kernel.ledger.record(self._turn, entry)
        return str(json.loads(entry.result)["key"])

    def postpone(self, code: str) -> None:
        """Remember which items a refused call was for, so that the turn's end does not count them as handled."""
        tool = self._tool
        named, session = getattr(tool, "cause", None), None
        if isinstance(tool, SendAssignmentRequest):
            named, session = named or tool.answer_to, ids.number(ids.SESSION, tool.session_id)
        is_passed_on = self._was_passed(ids.number(ids.EVENT, getattr(tool, "answer_to", None)))
        root = None if is_passed_on else self.origin(named, session).root
        for item in self._items_for(root) or self.seen:
            self._inbox.refused_work.note_refusal(item.id, code, tool.tool_name, self._aim(fingerprint(tool)[0]))

    @property
    def _only_root(self) -> int | None:
        roots = {item.root for item in self.seen}
        return roots.pop() if len(roots) == 1 else None

    def _was_passed(self, ask: int) -> bool:
        return bool(ask) and self.orchestrator.module.cross_posts.passed_on(ask, self.bot_id, self.scope)

    def _charge(self) -> Provenance:
        origin = super()._charge()
        self._inbox.chains.charge_request(origin.chain)
        return origin

    def _earlier(self) -> LedgerEntry | None:
        returning = [item.id for item in self.seen if item.has_calls]
        for entry in self._kernel.ledger.take(returning, fingerprint(self._tool)[0]) if returning else ():
            intent = self._kernel[Assignments].intents.get(entry.intent)
            if intent is None or not intent.is_still_owed():
                return entry
            intent.retract_notice(by_orchestrator=True)  # The call is about to be made afresh.
        return None

    def _record(self, entry: LedgerEntry, result: object) -> None:
        super()._record(entry, result)
        for item in self._served(entry.root, result) if self._inbox.refused_work.exists() else ():
            self._inbox.refused_work.note_served(item.id, entry.tool, self._aim(entry.digest))

    def _served(self, root: int | None, result: object) -> Iterable[Admission]:
        """The items for which this call stands in for work that was refused."""
        tool = self._tool
        if tool.tool_name in self._kernel.own.tools or isinstance(tool, StopAssignment):
            return ()
        if isinstance(tool, SendAssignmentRequest) and tool.mode == RequestMode.CONTEXT_UPDATE:
            return ()
        if isinstance(tool, SendDm | ChannelSend) and isinstance(result, Sent):
            sent = self._events[ids.number(ids.EVENT, result.id)]
            delegates = isinstance(tool, SendDm) and sent.hops > self.hops
            if not delegates and sent.conversation != self._events[sent.root].conversation:
                return ()  # A note to a third party.
        if isinstance(tool, Reply) and tool.to == f"{ids.EVENT}{root}":
            # With a report of the same root in the turn, this may be about the report and not the message.
            items = [item for item in self.seen if item.root == root]
            return items if len(items) == 1 else ()
        return self._items_for(root)

    def _items_for(self, root: int | None) -> list[Admission]:
        """The items of this turn that the call names, else those of its Assignment, else those of its root."""
        named = {ids.number(ids.EVENT, getattr(self._tool, field, None)) for field in ("cause", "answer_to", "to")}
        session = ids.number(ids.SESSION, getattr(self._tool, "session_id", None))
        return (
            [item for item in self.seen if item.event in named]
            or [item for item in self.seen if item.session == session]
            or [item for item in self.seen if item.root == root]
        )

    def _aim(self, digest: bytes) -> bytes:
        """What makes a later call the same work as a refused one."""
        return self._tool.session_id.encode() if isinstance(self._tool, SendAssignmentRequest) else digest
