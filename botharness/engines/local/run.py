"""One run of a Session: its turns, one after another, until nothing that wakes it is left."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from ...errors import Refused
from ...store.writer import Writer
from ...values.clock import Clock
from ...values.items import Ask
from ...values.sessions import WorkspaceGrant
from ...values.text import clip
from ..protocol import (
    Delivery,
    EngineHost,
    Primitive,
    Role,
    RunEnded,
    Snapshot,
    StepStarted,
    SubagentChanged,
    TokensUsed,
    ToolCall,
    TurnStarted,
)
from ..turn import Agent, Turn, run_turn
from .log import SessionLog, TurnStart

_LOGGED_CHARS = 400
_id = attrgetter("id")


class Run:
    """The task that runs one Session's turns, and their `TurnPort`. Its queues mirror the log's since it began."""

    def __init__(
        self, host: EngineHost, log: SessionLog, writer: Writer, session: Snapshot, at_rest: Callable[["Run"], None]
    ) -> None:
        self.session = session
        self.clock: Clock = host.clock
        self.profile_folder: Path | None = host.folder
        self.last_id = ""
        """The last waking delivery accepted."""
        self.stopping = False
        self._host = host
        self._log = log
        self._writer = writer
        self._at_rest = at_rest
        self._queues: dict[str, list[Delivery]] = defaultdict(list)
        self._turn_id = ""
        # An Assignment's log is read by its Orchestrator. What an Orchestrator did is in the Host's journal.
        self._is_inspected = session.role == Role.ASSIGNMENT
        self._ended = False

    def start(self, agent: Agent, leader: Delivery, opening: TurnStart | None) -> None:
        self.last_id = leader.id
        self.task = asyncio.create_task(self._run(agent, leader, opening), name=f"botharness-{self.session.session_id}")
        self.task.add_done_callback(self.end)  # For a task that is cancelled before it begins.

    def queue(self, delivery: Delivery) -> None:
        waiting = self._queues[delivery.primitive]
        if all(other.id != delivery.id for other in waiting):
            waiting.append(delivery)

    def end(self, _: object = None) -> None:
        if not self._ended:
            self._ended = self.stopping = True
            self._at_rest(self)
            self._host.emit(RunEnded(self.session.session_id, self.last_id))

    async def _run(self, agent: Agent, leader: Delivery, opening: TurnStart | None) -> None:
        id = self.session.session_id
        if not hasattr(self, "task"):  # An eager task factory would begin the turn ahead of its `Accepted`.
            await asyncio.sleep(0)
        self.task.remove_done_callback(self.end)
        try:
            deliveries, state = opening or await self._writer.run(self._log.resume, self.session, leader)
            while True:
                turn = Turn(self, self.session, deliveries, state)
                self._turn_id = turn.id
                self._host.emit(TurnStarted(id, tuple(map(_id, deliveries))))
                ended = await run_turn(agent, turn)
                self._turn_id = ""
                if self._is_inspected or ended.text:
                    self._note("turn-ended", f"{ended.outcome}: {ended.text}" if ended.text else ended.outcome)
                self._host.emit(ended)
                if self.stopping or not self._queues or not (deliveries := self._next_input()):
                    return
                state = await self._writer.run(self._log.enter, self.session, deliveries)
        except Refused:
            return  # The log cannot be written. What is queued stays there, and the Host reports the run as cut short.
        finally:
            self.end()

    def _next_input(self) -> list[Delivery]:
        followups = self._queues[Primitive.FOLLOWUP]
        waking = self._take(Primitive.STEER) or ([followups.pop(0)] if followups else [])
        return self._take(Primitive.INJECT) + waking if waking else []

    def _take(self, primitive: Primitive) -> list[Delivery]:
        taken, self._queues[primitive] = self._queues[primitive], []
        return taken

    def _note(self, kind: str, text: str) -> None:
        if not self._ended:
            self._writer.submit(self._log.append, self.session.session_id, kind, (clip(text, _LOGGED_CHARS),))

    async def _write(self, work: Callable[..., object], *args: object) -> None:
        if self._ended:  # An agent that was left behind must not write over the turns that came after it.
            raise Refused("turn-ended", "This turn was cancelled. Return now.")
        await self._writer.run(work, *args)

    # TurnPort

    async def call(self, call: ToolCall) -> Any:
        try:
            result = await self._host.call(call)
        except Refused as refusal:
            self._note("tool-refused", f"{call.name}: {refusal}")
            raise
        if self._is_inspected and isinstance(call.arguments, Mapping):
            shown = [f"{name}={clip(str(value), _LOGGED_CHARS)}" for name, value in call.arguments.items() if value]
            self._note("tool", f"{call.name}({', '.join(shown)})")
        return result

    async def ensure_running(self) -> None:
        await self._host.ensure_running(self.session.session_id, self._turn_id)

    async def step(self) -> Sequence[Delivery]:
        id, turn_id = self.session.session_id, self._turn_id
        pulled = await self._host.boundary(id, turn_id)
        # Steers stay queued until they are handed over, so a step that is cancelled or outlives its turn loses none.
        deliveries = [pulled] if pulled else self._queues[Primitive.STEER][:]
        if deliveries:
            await self._write(self._log.enter, self.session, deliveries)
        if turn_id != self._turn_id:
            raise Refused("turn-ended", "This turn has ended. Return now.")
        if deliveries and not pulled:
            waiting = self._take(Primitive.STEER)
            self._queues[Primitive.STEER] = [steer for steer in waiting if steer not in deliveries]
            deliveries = [steer for steer in waiting if steer in deliveries]
        if deliveries:
            self._host.emit(StepStarted(id, turn_id, tuple(map(_id, deliveries))))
        return deliveries

    async def save_state(self, state: str) -> None:
        await self._write(self._log.save_state, self.session.session_id, state)

    async def record(self, kind: str, texts: Sequence[str]) -> None:
        await self._write(self._log.append, self.session.session_id, kind, texts)

    async def recall(self, kind: str, limit: int) -> list[str]:
        return await self._writer.run(self._log.latest, self.session.session_id, kind, limit)

    async def workspace_grant(self) -> WorkspaceGrant | None:
        if (grant := self.session.workspace) is None:
            return None
        # A run that began while its bot was shared names no scope, even after that has changed.
        scope = self.session.scope or grant.conversation
        return grant if grant in self._host.workspaces(self.session.bot, scope=scope) else None

    def emit(self, event: SubagentChanged | TokensUsed) -> None:
        self._host.emit(event)

    def open_asks(self, limit: int | None = None) -> tuple[Ask, ...]:
        return (
            self._host.open_asks(self.session.bot, limit, scope=self.session.scope)
            if self.session.role == Role.ORCHESTRATOR
            else ()
        )

    def workspaces(self) -> tuple[WorkspaceGrant, ...]:
        return (
            self._host.workspaces(self.session.bot, scope=self.session.scope)
            if self.session.role == Role.ORCHESTRATOR
            else ()
        )
