"""All that a Host decides, with nothing that waits: its batches, its life, its alarm, and what a broken delivery means.

The Host runs these two classes on asyncio, and the model checker runs them step by step.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

from ..engines.protocol import Engine, Finding, NotAccepted, Snapshot
from ..kernel.effects import Alarm, Cancel, Deliver, Resumed
from ..kernel.kernel import Kernel
from ..modules.router import Router
from ..store.batches import Batcher
from ..values.clock import Clock, Timer

Result = TypeVar("Result")
B = TypeVar("B", bound=Batcher)

logger = logging.getLogger("botharness.host")


class Driver(ABC, Generic[B]):
    """The owner of a kernel: it gives it work in batches, and after each commit hands on the effects."""

    def __init__(self, kernel: Kernel, clock: Clock, batcher: Callable[..., B]) -> None:
        self.kernel = kernel
        self.clock = clock
        self.writer = batcher(kernel.store, seal=kernel.seal, committed=self._committed)
        self.alarm_at: float | None = None
        self._alarm: Timer | None = None

    @abstractmethod
    def perform(self, effect: object) -> None:
        """Begin to act on an effect that has been committed."""

    @abstractmethod
    def announce(self) -> None:
        """Tell those who watch that something was committed, or that the Host's life has moved on."""

    def command(self, actor: str, work: Callable[..., Result], *args: Any) -> Awaitable[Result]:
        """Run a change that the application asks for. If it is refused, that is audited."""
        self.kernel.life.fire("command")
        outcome: Awaitable[Result] = self.writer.run(self.kernel.command, actor, work, *args)
        return outcome

    async def start(self) -> None:
        """Let the Host run, unless its profile is paused."""
        self.advance("start")
        await self.writer.run(self.kernel.wake_all)

    def advance(self, trigger: str) -> None:
        """Fire a trigger of the host machine."""
        self.kernel.life.fire(trigger)
        if self._alarm and not self.kernel.life.works:
            self._alarm.cancel()
        self.announce()

    def ring(self) -> None:
        self.alarm_at = self._alarm = None
        self.writer.submit(self.kernel.timers.ring)

    def _committed(self, wrote: bool) -> None:
        for effect in self.kernel.store.take_effects():
            if isinstance(effect, Alarm):
                self._set_alarm(effect.at)
            elif isinstance(effect, Resumed):
                self.advance("resume")
                self.writer.submit(self.kernel.wake_all)
            else:
                self.perform(effect)
        if wrote:
            self.announce()

    def _set_alarm(self, at: float) -> None:
        """Keep one alarm, for the earliest time. While the Host does not work it needs none: `wake_all` sets it."""
        if self.kernel.life.works and (self.alarm_at is None or at < self.alarm_at):
            if self._alarm:
                self._alarm.cancel()
            self.alarm_at, self._alarm = at, self.clock.call_later(max(at - self.clock.now(), 0), self.ring)


class Reconciler(ABC):
    """The maker of a Host's calls to its engine, which tells the kernel what became of each."""

    def __init__(self, driver: Driver[Any], engine: Engine) -> None:
        self._writer: Batcher = driver.writer
        self._router = driver.kernel[Router]
        self._engine = engine

    @abstractmethod
    def _time_limit(self) -> AbstractAsyncContextManager[object]:
        """What cuts off an engine's call that takes too long."""

    @abstractmethod
    async def _together(self, work: Iterable[Awaitable[Result]]) -> Sequence[Result]: ...

    async def _snapshot(self, effect: Deliver) -> Snapshot:
        return effect.session

    async def recover(self) -> None:
        """Reconcile what the last Host left unfinished, in one commit."""
        unfinished = await self._writer.run(self._router.unfinished)
        findings = await self._together(self._investigate(*pair) for pair in unfinished.items())
        await self._writer.run(self._router.recover, dict(zip(unfinished, findings, strict=True)))

    async def deliver(self, effect: Deliver) -> None:
        """Hand the engine a delivery. If that breaks off, only proof that it did not arrive counts as a refusal."""
        session_id, delivery_id = effect.session.session_id, effect.delivery.id
        try:
            async with self._time_limit():
                await self._engine.deliver(await self._snapshot(effect), effect.delivery)
        except Exception as error:
            fields = {"session_id": session_id, "delivery_id": delivery_id}
            logger.warning("Delivery %s to Session %s failed: %r", delivery_id, session_id, error, extra=fields)
            if isinstance(error, NotAccepted) or await self._lookup(session_id, delivery_id) == Finding.ABSENT:
                self._writer.submit(self._router.refused, session_id, delivery_id, str(error) or type(error).__name__)
            else:
                findings = await self._investigate(session_id, [delivery_id])
                self._writer.submit(self._router.reconciled, session_id, findings)

    async def cancel(self, effect: Cancel) -> bool:
        """Have the engine bring a Session to rest, and say whether it did."""
        if at_rest := await self._bring_to_rest(effect.session_id, effect.grace):
            self._writer.submit(self._router.cancelled, effect)
        return at_rest

    async def _investigate(self, session_id: str, delivery_ids: Iterable[str]) -> dict[str, Finding]:
        await self._bring_to_rest(session_id, 0.0)
        return {id: await self._lookup(session_id, id) for id in delivery_ids}

    async def _bring_to_rest(self, session_id: str, grace: float) -> bool:
        try:
            async with self._time_limit():
                await self._engine.cancel(session_id, grace)
        except Exception:
            logger.exception("Session %s could not be cancelled", session_id, extra={"session_id": session_id})
            return False
        return True

    async def _lookup(self, session_id: str, delivery_id: str) -> Finding:
        try:
            async with self._time_limit():
                return await self._engine.lookup(session_id, delivery_id)
        except Exception:
            logger.exception("Delivery %s could not be looked up", delivery_id, extra={"session_id": session_id})
            return Finding.UNKNOWN
