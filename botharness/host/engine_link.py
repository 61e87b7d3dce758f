"""The Host's side of the engine seam: effects become engine calls, and their outcomes become events."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ..engines.protocol import Delivery, Engine, EngineEvent, Finding, NotAccepted, ToolCall
from ..errors import Refused
from ..kernel.effects import Cancel, Deliver, Errand, ReadFile, ReadLog, UseMemory
from ..profile import Reader
from ..values.clock import Clock, wait
from ..values.items import Ask
from ..values.sessions import WorkspaceGrant
from .deferred_calls import read_file, read_log
from .memory_link import MemoryLink
from .patience import Patience
from .pump import Pump

ENGINE_SECONDS = 60.0
"""How long an engine may take over one call before the Host stops waiting for it."""
CANCEL_RETRY_SECONDS = 5.0

logger = logging.getLogger("botharness.host")


class EngineLink:
    """It is the `EngineHost` that the engine is given."""

    def __init__(self, pump: Pump, engine: Engine, reader: Reader, memories: MemoryLink) -> None:
        self.memories = memories
        self.folder: Path = pump.folder
        self.clock: Clock = pump.clock
        self.profile_id: str = pump.kernel.store.setting("profile_id")
        self.errands: dict[type[Errand], Callable[[Any], Awaitable[object]]] = {
            ReadFile: lambda errand: asyncio.to_thread(read_file, pump.folder, errand),
            ReadLog: partial(read_log, engine),
            UseMemory: memories.use,
        }
        self._pump = pump
        self._kernel = pump.kernel
        self._writer = pump.writer
        self._engine = engine
        self._reader = reader
        self._patience = Patience(ENGINE_SECONDS)
        self.emit: Callable[[EngineEvent], None] = partial(self._writer.ride, self._kernel.feed)
        self._latest: dict[str, asyncio.Task[None]] = {}
        pump.effects[Deliver] = lambda effect: self._in_order(effect.session.session_id, self._deliver, effect)
        pump.effects[Cancel] = lambda effect: self._in_order(effect.session_id, self._cancel, effect)

    async def restart(self) -> None:
        """Reconcile what the last Host left unfinished, in one commit."""
        unfinished = await self._writer.run(self._kernel.unfinished)
        findings = await asyncio.gather(*(self._investigate(*pair) for pair in unfinished.items()))
        await self._writer.run(self._kernel.restart, dict(zip(unfinished, findings, strict=True)))

    def disconnect(self) -> None:
        """Make no more engine calls. What is left undone is in the database, for the next Host to reconcile."""
        self._pump.effects[Deliver] = self._pump.effects[Cancel] = lambda effect: None

    def close(self) -> None:
        self._patience.close()

    async def call(self, call: ToolCall) -> Any:
        result = await self._writer.run(self._kernel.call, call)
        if not isinstance(result, Errand):
            return result
        try:
            return await self.errands[type(result)](result)
        except Refused as refusal:
            await self._writer.run(self._kernel.store.audit, call.session_id, call.name, refusal.message, refusal.code)
            raise

    async def ensure_running(self, session_id: str, turn_id: str) -> None:
        await self._writer.run(self._kernel.ensure_running, session_id, turn_id)

    async def boundary(self, session_id: str, turn_id: str) -> Delivery | None:
        found = await self._writer.run(self._kernel.boundary, session_id, turn_id)
        if not isinstance(found, int):
            return found
        await self._pump.wait_while(self._kernel.has_unsent, session_id, found)
        return None

    def open_asks(self, bot: str, limit: int | None = None) -> tuple[Ask, ...]:
        with self._reader.snapshot() as kernel:
            return tuple(kernel.directory.open_asks(kernel.bots.find(bot) or 0, limit))

    def workspaces(self, bot: str) -> tuple[WorkspaceGrant, ...]:
        with self._reader.snapshot() as kernel:
            return kernel.grants.in_force(kernel.bots.find(bot) or 0)

    def _in_order(self, session_id: str, act: Callable[[Any], Awaitable[None]], effect: object) -> None:
        """Act on a Session's effects one at a time, so that a cancel never overtakes a delivery."""
        self._latest[session_id] = self._pump.spawn(self._after(self._latest.get(session_id), session_id, act, effect))

    async def _after(
        self, before: asyncio.Task[None] | None, session_id: str, act: Callable[[Any], Awaitable[None]], effect: object
    ) -> None:
        try:
            if before:
                await asyncio.wait([before])
            await act(effect)
        finally:
            if self._latest[session_id] is asyncio.current_task():
                del self._latest[session_id]

    async def _deliver(self, effect: Deliver) -> None:
        session_id, delivery_id = effect.session.session_id, effect.delivery.id
        try:
            with self._patience:
                await self._engine.deliver(await self.memories.with_persona(effect), effect.delivery)
        except Exception as error:
            fields = {"session_id": session_id, "delivery_id": delivery_id}
            logger.warning("Delivery %s to Session %s failed: %r", delivery_id, session_id, error, extra=fields)
            if isinstance(error, NotAccepted) or await self._lookup(session_id, delivery_id) == Finding.ABSENT:
                self._writer.ride(self._kernel.refused, session_id, delivery_id, str(error) or type(error).__name__)
            else:
                self._writer.ride(
                    self._kernel.reconciled, session_id, await self._investigate(session_id, [delivery_id])
                )

    async def _cancel(self, effect: Cancel) -> None:
        while not await self._bring_to_rest(effect.session_id, effect.grace):
            await wait(self.clock, CANCEL_RETRY_SECONDS)
        self._writer.ride(self._kernel.cancelled, effect)

    async def _investigate(self, session_id: str, delivery_ids: Iterable[str]) -> dict[str, Finding]:
        await self._bring_to_rest(session_id, 0.0)
        return {id: await self._lookup(session_id, id) for id in delivery_ids}

    async def _bring_to_rest(self, session_id: str, grace: float) -> bool:
        try:
            with self._patience:
                await self._engine.cancel(session_id, grace)
        except Exception:
            logger.exception("Session %s could not be cancelled", session_id, extra={"session_id": session_id})
            return False
        return True

    async def _lookup(self, session_id: str, delivery_id: str) -> Finding:
        try:
            with self._patience:
                return await self._engine.lookup(session_id, delivery_id)
        except Exception:
            logger.exception("Delivery %s could not be looked up", delivery_id, extra={"session_id": session_id})
            return Finding.UNKNOWN
