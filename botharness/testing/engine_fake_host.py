"""The fake Host of the conformance kit. It keeps each call of the scripted agent open until the test answers it."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import NAMESPACE_URL, uuid5

from attrs import frozen

from ..engines.protocol import (
    Accepted,
    Delivery,
    Engine,
    EngineEvent,
    Primitive,
    Role,
    RunEnded,
    Snapshot,
    StepStarted,
    ToolCall,
    TurnEnded,
    TurnStarted,
)
from ..errors import Refused
from ..tools import TOOLS, InboxRead, parse_tool
from ..tools.assignments import Reported
from ..values.clock import SystemClock
from ..values.items import Actor, ActorKind, Ask, Item, Message, Request, RequestMode
from ..values.sessions import WorkspaceGrant
from ..values.text import TextPage
from .engine_script import Cue, marks_in

Event = TypeVar("Event", bound=EngineEvent)

WAIT_SECONDS = 60
"""Seconds after which a wait for the engine fails the test."""

_TOOLS = ("inbox_read", "report_to_orchestrator")
ASSIGNMENT = Snapshot(session_id="s1", bot="ada", role=Role.ASSIGNMENT, tools=_TOOLS, purpose="Follow the cues.")
SECOND_ASSIGNMENT = Snapshot(session_id="s2", bot="ada", role=Role.ASSIGNMENT, tools=_TOOLS, purpose="Follow too.")
ORCHESTRATOR = Snapshot(session_id="o1", bot="ada", role=Role.ORCHESTRATOR, tools=_TOOLS)

_MODES = {
    Primitive.FOLLOWUP: RequestMode.NEXT_TURN,
    Primitive.STEER: RequestMode.NEXT_STEP,
    Primitive.INJECT: RequestMode.CONTEXT_UPDATE,
}


def delivery(name: str, primitive: Primitive = Primitive.FOLLOWUP, session: Snapshot = ASSIGNMENT) -> Delivery:
    """Return a delivery with the id `name`, of one item that bears `name` as its mark."""
    text, sender = f"[[{name}]] Grüße, 世界 🙂", Actor("bob", ActorKind.BOT)
    fields: dict[str, Any] = {"id": f"item-{name}", "text": text, "preview": text, "cause_id": None, "root_id": "m1"}
    item: Item
    if session.role is Role.ASSIGNMENT:
        item = Request(**fields, mode=_MODES[primitive], actor=sender)
    else:
        item = Message(**fields, sender="bob", actor=sender, conversation_id="c1")
    return Delivery(name, primitive, (item,))


@frozen
class OpenCall:
    """A call of the scripted agent that awaits its answer. `seen` has the marks of the input since its last call."""

    call: ToolCall
    seen: list[str]
    _result: asyncio.Future[TextPage]

    def answer(self, cue: Cue) -> None:
        self._result.set_result(TextPage(cue, None))

    def refuse(self) -> None:
        self._result.set_exception(Refused("not-found", "The kit refuses this call."))


class Stage:
    """A fake `EngineHost` for one engine. It records the events, and notes each one that breaks their order."""

    def __init__(self, folder: Path, engine: Engine) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.profile_id = uuid5(NAMESPACE_URL, folder.as_uri()).hex
        self.clock = SystemClock()
        self.engine = engine
        self.events: list[EngineEvent] = []
        self.calls: list[ToolCall] = []
        self.at_boundary: list[Callable[[], Awaitable[Delivery | None]]] = []
        """What the coming calls to `boundary` do, one each."""
        self.before_report: Callable[[], Awaitable[None]] | None = None
        self._faults: list[str] = []
        self._thread = threading.get_ident()
        self._news = asyncio.Event()
        self._unread: dict[str, list[EngineEvent | OpenCall]] = defaultdict(list)
        self._accepted: set[tuple[str, str]] = set()
        self._entered: set[tuple[str, str]] = set()
        self._running: dict[str, str] = {}

    async def __aenter__(self) -> Self:
        await self.engine.start(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        async with asyncio.timeout(WAIT_SECONDS):
            await self.engine.close()
        assert self._faults == []

    def emit(self, event: EngineEvent) -> None:
        if fault := self._fault_in(event):
            self._faults.append(f"{event} {fault}")
        self.events.append(event)
        self._post(event.session_id, event)

    async def call(self, call: ToolCall) -> Any:
        self.calls.append(call)
        if self._running.get(call.session_id) != call.turn_id:
            self._faults.append(f"{call} came from outside its turn")
        tool = parse_tool(call.name, call.arguments, TOOLS)
        if not isinstance(tool, InboxRead):
            if self.before_report:
                await self.before_report()
            return Reported("r1", ends_turn=True)
        result: asyncio.Future[TextPage] = asyncio.get_running_loop().create_future()
        self._post(call.session_id, OpenCall(call, tool.id.split(), result))
        return await result

    async def ensure_running(self, session_id: str, turn_id: str) -> None:
        if self._running.get(session_id) != turn_id:
            raise Refused("turn-ended", "This turn is over.")

    async def boundary(self, session_id: str, turn_id: str) -> Delivery | None:
        return await self.at_boundary.pop(0)() if self.at_boundary else None

    def open_asks(self, bot: str, limit: int | None = None, *, scope: str | None = None) -> tuple[Ask, ...]:
        return ()

    def workspaces(self, bot: str, *, scope: str | None = None) -> tuple[WorkspaceGrant, ...]:
        return ()

    async def deliver(
        self, name: str, primitive: Primitive = Primitive.FOLLOWUP, session: Snapshot = ASSIGNMENT
    ) -> None:
        before = len(self.events)
        await self.engine.deliver(session, delivery(name, primitive, session))
        assert Accepted(session.session_id, name) in self.events[before:], "`deliver` returned before `Accepted`"

    async def begin(self, name: str, session: Snapshot = ASSIGNMENT) -> OpenCall:
        """Deliver a followup, and return the first call of its turn."""
        await self.deliver(name, session=session)
        return await self.open_call(session)

    async def open_call(self, session: Snapshot = ASSIGNMENT) -> OpenCall:
        while not isinstance(news := await self._next(session), OpenCall):
            assert not isinstance(news, RunEnded), f"The run ended with no call from the agent: {self.events}"
        return news

    async def finish(self, session: Snapshot = ASSIGNMENT) -> list[list[str]]:
        """Answer `say` until the run ends, and return what the agent had seen at each call."""
        seen = []
        while not isinstance(news := await self._next(session), RunEnded):
            if isinstance(news, OpenCall):
                seen.append(news.seen)
                news.answer(Cue.SAY)
        return seen

    async def let_time_pass(self) -> None:
        """Run a whole turn of another Session: long enough for anything that should not happen to show."""
        await self.deliver(f"tick-{len(self.events)}", session=SECOND_ASSIGNMENT)
        await self.finish(SECOND_ASSIGNMENT)

    def emitted(self, kind: type[Event], session: Snapshot = ASSIGNMENT) -> list[Event]:
        return [event for event in self.events if isinstance(event, kind) and event.session_id == session.session_id]

    def turns(self, session: Snapshot = ASSIGNMENT) -> list[list[str]]:
        """Return the input of each turn."""
        return [list(event.delivery_ids) for event in self.emitted(TurnStarted, session)]

    async def history(self, session: Snapshot = ASSIGNMENT) -> list[str]:
        """Return the marks in the Session's log, sorted."""
        entries = await self.engine.read(session.session_id, None, 1000)
        return sorted(mark for entry in entries for mark in marks_in(entry.text))

    def _post(self, session_id: str, news: EngineEvent | OpenCall) -> None:
        self._unread[session_id].append(news)
        self._news.set()

    async def _next(self, session: Snapshot) -> EngineEvent | OpenCall:
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                while not self._unread[session.session_id]:
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            raise AssertionError(f"The engine fell silent after {self.events}") from None
        return self._unread[session.session_id].pop(0)

    def _fault_in(self, event: EngineEvent) -> str | None:
        if threading.get_ident() != self._thread:
            return "was emitted off the Host's event loop"
        session_id, running = event.session_id, self._running.get(event.session_id)
        match event:
            case Accepted():
                self._accepted.add((session_id, event.delivery_id))
            case TurnStarted():
                self._running[session_id] = event.delivery_ids[-1]
                if running:
                    return f"came while turn {running} ran"
                if (session_id, event.delivery_ids[-1]) not in self._accepted:
                    return "came before `Accepted`"
            case StepStarted() | TurnEnded() if event.turn_id != running:
                return "came from outside its turn"
            case TurnEnded() | RunEnded():
                self._running.pop(session_id, None)
        if isinstance(event, TurnStarted | StepStarted):
            entering = {(session_id, name) for name in event.delivery_ids}
            if entering & self._entered:
                return "repeats a delivery"
            self._entered |= entering
        return None
