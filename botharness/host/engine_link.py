"""The Host's side of the engine seam: effects become engine calls, and their outcomes become events."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..engines.protocol import Delivery, Engine, EngineEvent, Snapshot, ToolCall
from ..errors import Refused
from ..kernel.effects import Cancel, DeferredCall, Deliver, FileRead, LogRead, MemoryUse
from ..modules.assignments.directory import Directory
from ..modules.registry.grants import Grants
from ..modules.registry.scopes import Scopes
from ..profile import Reader
from ..values import ids
from ..values.clock import Clock, wait
from ..values.items import Ask
from ..values.sessions import WorkspaceGrant
from .deferred_calls import read_file, read_log
from .driver import Reconciler
from .effect_runner import EffectRunner
from .memory_link import MemoryLink

ENGINE_SECONDS = 60.0
"""How long an engine may take over one call before the Host stops waiting for it."""
CANCEL_RETRY_SECONDS = 5.0

Result = TypeVar("Result")


class EngineLink(Reconciler):
    """The `EngineHost` that the engine is given, and the `Reconciler` that calls the engine."""

    def __init__(self, runner: EffectRunner, engine: Engine, reader: Reader, memories: MemoryLink) -> None:
        super().__init__(runner, engine)
        self.folder: Path = runner.folder
        self.clock: Clock = runner.clock
        self.profile_id: str = runner.kernel.store.setting("profile_id")
        self.emit: Callable[[EngineEvent], None] = partial(self._writer.submit, self._router.feed)
        self._deferred: dict[type[DeferredCall], Callable[[Any], Awaitable[object]]] = {
            FileRead: lambda call: asyncio.to_thread(read_file, runner.folder, call),
            LogRead: self._read_log,
            MemoryUse: memories.use,
        }
        self._runner = runner
        self._reader = reader
        self._memories = memories
        self._latest: dict[str, asyncio.Task[None]] = {}
        self._erasure: asyncio.Task[None] | None = None
        runner.effects[Deliver] = lambda effect: self._in_order(effect.session.session_id, self.deliver, effect)
        runner.effects[Cancel] = lambda effect: self._in_order(effect.session_id, self._cancel, effect)

    def disconnect(self) -> None:
        """Make no more engine calls."""
        del self._runner.effects[Deliver], self._runner.effects[Cancel]

    async def call(self, call: ToolCall) -> Any:
        result = await self._writer.run(self._router.call, call)
        if not isinstance(result, DeferredCall):
            return result
        try:
            return await self._deferred[type(result)](result)
        except Refused as refusal:
            await self._writer.run(self._router.audit, call.session_id, call.name, refusal.message, refusal.code)
            raise

    async def ensure_running(self, session_id: str, turn_id: str) -> None:
        await self._writer.run(self._router.ensure_running, session_id, turn_id)

    async def boundary(self, session_id: str, turn_id: str) -> Delivery | None:
        found: Delivery | int | None = await self._writer.run(self._router.boundary, session_id, turn_id)
        if not isinstance(found, int):
            return found
        await self._runner.wait_while(self._router.has_unsent, session_id, found)
        return None

    def open_asks(self, bot: str, limit: int | None = None, *, scope: str | None = None) -> tuple[Ask, ...]:
        with self._reader.snapshot() as kernel:
            id, number = kernel.bots.find(bot) or 0, ids.number(ids.CONVERSATION, scope)
            return tuple(kernel[Directory].asks_of_scope(id, number, limit))

    def workspaces(self, bot: str, *, scope: str | None = None) -> tuple[WorkspaceGrant, ...]:
        with self._reader.snapshot() as kernel:
            if (id := kernel.bots.find(bot)) is None:
                return ()
            return kernel[Grants].in_force(
                id, None if kernel[Scopes].is_shared(id) else ids.number(ids.CONVERSATION, scope)
            )

    def in_order_of_all(self, session_ids: Collection[str], act: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Act once, after all the effects that these Sessions have so far, and before any later effect or log read."""
        before = [self._latest[id] for id in session_ids if id in self._latest]

        async def in_order() -> None:
            try:
                if before:
                    await asyncio.wait(before)
                await act()
            finally:
                for id in session_ids:
                    if self._latest.get(id) is task:
                        del self._latest[id]

        task = self._erasure = self._runner.spawn(in_order())
        self._latest.update(dict.fromkeys(session_ids, task))
        return task

    async def bring_all_to_rest(self, session_ids: Iterable[str]) -> None:
        if not all(await self._together(self._bring_to_rest(id, 0.0) for id in session_ids)):
            raise RuntimeError("the engine could not bring them to rest")

    def _in_order(self, session_id: str, act: Callable[[Any], Awaitable[None]], effect: object) -> None:
        """Act on a Session's effects one at a time, so that a cancel never overtakes a delivery."""
        self._latest[session_id] = self._runner.spawn(
            self._after(self._latest.get(session_id), session_id, act, effect)
        )

    async def _after(
        self, before: asyncio.Task[None] | None, session_id: str, act: Callable[[Any], Awaitable[None]], effect: object
    ) -> None:
        try:
            if before:
                await asyncio.wait([before])
            await act(effect)
        finally:
            if self._latest.get(session_id) is asyncio.current_task():
                del self._latest[session_id]

    async def _read_log(self, call: LogRead) -> object:
        if self._erasure:
            await asyncio.wait([self._erasure])
        return await read_log(self._engine, call)

    async def _cancel(self, effect: Cancel) -> None:
        while not await self.cancel(effect):
            await wait(self.clock, CANCEL_RETRY_SECONDS)

    def _time_limit(self) -> asyncio.Timeout:
        return asyncio.timeout(ENGINE_SECONDS)

    async def _together(self, work: Iterable[Awaitable[Result]]) -> list[Result]:
        return await asyncio.gather(*work)

    async def _snapshot(self, effect: Deliver) -> Snapshot:
        return await self._memories.with_persona(effect)
