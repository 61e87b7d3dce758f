"""The home of `LocalEngine`, which accepts deliveries into its log and keeps a `Run` for each busy Session."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import AsyncExitStack

from ...errors import Refused
from ...store.scrubbing import scrub
from ...store.threads import to_its_end, wait_out
from ...store.writer import Writer
from ...values.clock import wait
from ...values.sessions import LogEntry
from ..protocol import Accepted, Delivery, EngineHost, Finding, NotAccepted, Primitive, RunEnded, Snapshot
from ..turn import Agent, checked_agents, enter_agents
from .histories import remove_histories
from .log import SessionLog
from .run import Run

UNWIND_SECONDS = 5.0
"""How long a cancelled agent may take to unwind. After that it is left behind, and its calls are refused."""

logger = logging.getLogger("botharness.engine")


class LocalEngine:
    """An engine that runs two async functions of a `Turn` in this process. A Session at rest takes no memory.

    `models` is the names that an Assignment may ask for; by default its agent's `models`, or any.
    An agent that is an async context manager is entered when the Host opens, and left when it closes.
    """

    unreached: tuple[str, ...] = ()

    def __init__(self, *, orchestrator: Agent, assignment: Agent, models: Collection[str] | None = None) -> None:
        self._agents = checked_agents(orchestrator, assignment)
        self.models: Collection[str] | None = getattr(assignment, "models", None) if models is None else models
        self._runs: dict[str, Run] = {}
        self._resources: AsyncExitStack | None = None

    async def start(self, host: EngineHost) -> None:
        if self._resources:
            raise Refused("engine-in-use", "This engine is serving another Host. Make one engine for each.")
        # Claimed before the first await, so that two Hosts which open together cannot both have it.
        self._host, self._resources = host, AsyncExitStack()
        try:
            self._log = await to_its_end(
                lambda: SessionLog(host.folder, host.profile_id, host.clock.now), SessionLog.close
            )
            self.writer = Writer(self._log)
            self._resources.push_async_callback(self.writer.close)
            await enter_agents(self._resources, self._agents.values())
        except BaseException:
            await LocalEngine.close(self)
            raise

    async def deliver(self, session: Snapshot, delivery: Delivery) -> None:
        id, wakes = session.session_id, delivery.primitive != Primitive.INJECT
        try:
            stored = await self.writer.run(self._log.accept, session, delivery, wakes and id not in self._runs)
        except Refused as refusal:
            raise NotAccepted(refusal.message) from refusal
        # Look again: the run may have ended while the log was committing.
        if run := self._runs.get(id):
            run.last_id = delivery.id if wakes else run.last_id
            if stored:
                run.queue(delivery)
        elif wakes and stored:
            run = self._runs[id] = Run(self._host, self._log, self.writer, session, self._forget)
            run.start(self._agents[session.role], delivery, None if stored is True else stored)
        # A new run is yet to take its first step. It is scheduled first, so the Host hears of both at once.
        self._host.emit(Accepted(id, delivery.id))
        if wakes and not run:
            self._host.emit(RunEnded(id, delivery.id))

    async def lookup(self, session_id: str, delivery_id: str) -> Finding:
        return Finding.ACCEPTED if await self.writer.read(self._log.has, session_id, delivery_id) else Finding.ABSENT

    async def cancel(self, session_id: str, grace: float) -> None:
        if run := self._runs.get(session_id):
            run.stopping = True
            if grace:
                await wait(self._host.clock, grace, run.task)
            if run.task.cancel():
                await asyncio.wait([run.task], timeout=UNWIND_SECONDS)
            if not run.task.done():
                logger.warning(
                    "The agent of Session %s ignores cancellation", session_id, extra={"session_id": session_id}
                )
            run.end()

    async def read(self, session_id: str, before: int | None, limit: int) -> list[LogEntry]:
        return await self.writer.read(self._log.window, session_id, before, limit)

    async def forget(self, session_ids: Collection[str], spared: Collection[str]) -> None:
        await self.writer.run(self._log.wipe, session_ids, spared)
        await asyncio.to_thread(remove_histories, self._host.folder, set(session_ids))

    async def scrub(self) -> None:
        await scrub(self._log, self.writer)

    async def close(self) -> None:
        resources, self._resources = self._resources, None
        if resources:
            async with resources:
                await wait_out([asyncio.create_task(self.cancel(id, 0)) for id in list(self._runs)])

    def _forget(self, run: Run) -> None:
        del self._runs[run.session.session_id]
