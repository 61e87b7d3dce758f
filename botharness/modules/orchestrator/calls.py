"""An Orchestrator's tool calls: whose work each is, and whether an earlier attempt already made it."""

import json
from collections.abc import Callable, Iterable
from typing import Any, get_args

from attrs import evolve, frozen

from ...engines.protocol import Role, ToolCall
from ...errors import Refused
from ...kernel.effects import UseMemory
from ...kernel.events import Events, Provenance
from ...tools import ChannelSend, CreateAssignment, Reply, SendAssignmentRequest, SendDm, StopAssignment, Tool
from ...tools.memory import Mutation
from ...tools.messaging import Sent
from ...values import ids
from ...values.items import Actor, ActorKind, RequestMode
from ...values.wire import converter, dumps, to_json
from ..assignments.runtime import Assignments
from ..inbox.admission import Admission
from ..inbox.inbox import Inbox
from ..inbox.ledger import Call, fingerprint
from ..registry.sessions import Session
from .orchestrator import Moment, Orchestrator


@frozen
class Change:
    """What a changing tool did: its result, the root that it was for, and the delivery that it began."""

    result: object
    root: int | None = None
    intent: int | None = None


class Caller:
    """An Orchestrator in the middle of a turn, as its tools see it."""

    def __init__(self, orchestrator: Orchestrator, inbox: Inbox, events: Events) -> None:
        self.orchestrator = orchestrator
        self.bot = orchestrator.bot
        self.seen = orchestrator.seen()
        self._inbox = inbox
        self._events = events

    @property
    def actor(self) -> Actor:
        return Actor(self.orchestrator.runtime.registry.bots[self.bot].name, ActorKind.BOT)

    @property
    def hops(self) -> int:
        """The highest in the turn, so that naming an older cause cannot reset the count."""
        return max([self._events[item.event].hops for item in self.seen])

    def given(self, item_id: str) -> Admission:
        number = ids.number(ids.EVENT, item_id)
        for item in self.seen:
            if item.event == number:
                return item
        return self._inbox.given(self.bot, item_id)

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


Handler = Callable[[Caller, Any], object]


class Calls:
    """Runs calls through `handlers`. One that returns a `Change` is recorded, so that it is never made twice."""

    def __init__(
        self, inbox: Inbox, events: Events, assignments: Assignments, handlers: dict[type[Tool[Any]], Handler]
    ) -> None:
        self._handlers = handlers
        self._snapshots = assignments.registry.snapshots
        self._snapshots.role_tools[Role.ORCHESTRATOR] = tuple(tool.tool_name for tool in handlers)
        self._inbox = inbox
        self._ledger = inbox.ledger
        self._events = events
        self._assignments = assignments

    def call(self, orchestrator: Orchestrator, session: Session, call: ToolCall, tool: Tool[Any]) -> object:
        orchestrator.fire("call", Moment(call.turn_id))
        self._snapshots.check_scope(session, call.subagent_id, tool)
        caller = Caller(orchestrator, self._inbox, self._events)
        if type(tool) not in self._handlers:
            return self._use_memory(caller, session, tool)
        digest, arguments = fingerprint(tool)
        if record := self._earlier(caller, digest):
            result = converter.structure(json.loads(record.result), _result_type(type(tool)))
        else:
            change = self._handlers[type(tool)](caller, tool)
            if not isinstance(change, Change):
                return change
            result, id = change.result, orchestrator.store.next_id()
            record = Call(id, digest, change.root, change.intent, tool.tool_name, arguments, dumps(to_json(result)))
        self._ledger.record(orchestrator.turn or 0, record)
        for item in self._served(caller, tool, record.root, result) if self._ledger.refused() else ():
            self._ledger.note_served(item.id, tool.tool_name, _aim(tool, digest))
        return result

    def postpone(self, orchestrator: Orchestrator, tool: Tool[Any], code: str) -> None:
        """Remember which items a refused call was for, so that the turn's end does not count them as handled."""
        caller = Caller(orchestrator, self._inbox, self._events)
        assert isinstance(tool, CreateAssignment | SendAssignmentRequest)
        named, session = tool.cause, None
        if isinstance(tool, SendAssignmentRequest):
            named, session = named or tool.answer_to, ids.number(ids.SESSION, tool.session_id)
        root = caller.origin(named, session).root
        for item in _items_for(caller, tool, root) or caller.seen:
            self._ledger.note_refusal(item.id, code, tool.tool_name, _aim(tool, fingerprint(tool)[0]))

    def _use_memory(self, caller: Caller, session: Session, tool: Tool[Any]) -> object:
        """Git cannot commit with the ledger, so a mutation is recorded first, under a key that Git then honours."""
        roots = {item.root for item in caller.seen}
        root = roots.pop() if len(roots) == 1 else None
        errand = self._snapshots.call_optional(
            session, tool, [caller.seen[-1].event] if root else [item.event for item in caller.seen]
        )
        if not isinstance(errand, UseMemory) or not isinstance(tool, Mutation):
            return errand
        store, (digest, arguments) = caller.orchestrator.store, fingerprint(tool)
        if not (record := self._earlier(caller, digest)):
            id = store.next_id()
            result = {"key": f"{store.setting('profile_id')}/{id}/{store.now()!r}", "note": "Begun. Safe to repeat."}
            record = Call(id, digest, root, None, tool.tool_name, arguments, dumps(result))
        self._ledger.record(caller.orchestrator.turn or 0, record)
        return evolve(errand, caller=evolve(errand.caller, key=json.loads(record.result)["key"]))

    def _earlier(self, caller: Caller, digest: bytes) -> Call | None:
        returning = [item.id for item in caller.seen if item.has_calls]
        for call in self._ledger.take(returning, digest) if returning else ():
            intent = self._assignments.intents.get(call.intent or 0)
            if intent is None or not intent.is_still_owed():
                return call
            intent.retract_notice(by_orchestrator=True)  # The call is about to be made afresh.
        return None

    def _served(self, caller: Caller, tool: Tool[Any], root: int | None, result: object) -> Iterable[Admission]:
        """The items for which this call stands in for work that was refused."""
        if isinstance(tool, StopAssignment) or getattr(tool, "mode", None) == RequestMode.CONTEXT_UPDATE:
            return ()
        if isinstance(tool, SendDm | ChannelSend) and isinstance(result, Sent):
            sent = self._events[ids.number(ids.EVENT, result.id)]
            delegates = isinstance(tool, SendDm) and sent.hops > caller.hops
            if not delegates and sent.conversation != self._events[sent.root].conversation:
                return ()  # A note to a third party.
        if isinstance(tool, Reply) and tool.to == f"{ids.EVENT}{root}":
            # With a report of the same root in the turn, this may be about the report and not the message.
            items = [item for item in caller.seen if item.root == root]
            return items if len(items) == 1 else ()
        return _items_for(caller, tool, root)


def _items_for(caller: Caller, tool: Tool[Any], root: int | None) -> list[Admission]:
    """The items of this turn that a call names, else those of its Assignment, else those of its root."""
    named = {ids.number(ids.EVENT, getattr(tool, field, None)) for field in ("cause", "answer_to", "to")}
    session = ids.number(ids.SESSION, getattr(tool, "session_id", None))
    return (
        [item for item in caller.seen if item.event in named]
        or [item for item in caller.seen if item.session == session]
        or [item for item in caller.seen if item.root == root]
    )


def _aim(tool: Tool[Any], digest: bytes) -> bytes:
    """What makes a later call the same work as a refused one."""
    return tool.session_id.encode() if isinstance(tool, SendAssignmentRequest) else digest


def _result_type(tool: Any) -> Any:
    return get_args(tool.__orig_bases__[0])[0]
