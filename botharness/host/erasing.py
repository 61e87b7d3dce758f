"""Acting on an `Erase` effect: bringing Sessions to rest, and having the engine wipe their logs."""

import asyncio
from functools import partial

from ..engines.protocol import Engine, ForgetfulEngine
from ..errors import Refused
from ..kernel.effects import Erase
from ..modules.forgetting import Forgetting
from .effect_runner import EffectRunner
from .engine_link import ENGINE_SECONDS, EngineLink


class Erasing:
    """The wiper of a Host's Session logs. `lock` is held by the one `forget` that may run at a time.

    With no `link` no engine runs, and `engine` only stands in for one, to wipe the logs that it left in the profile.
    """

    def __init__(self, runner: EffectRunner, engine: Engine | ForgetfulEngine | None, link: EngineLink | None) -> None:
        self.engine = engine if isinstance(engine, ForgetfulEngine) else None
        self.lock = asyncio.Lock()
        self._runner = runner
        self._link = link
        self._task: asyncio.Task[None] | None = None
        self._failure: Exception | None = None
        runner.effects[Erase] = self._begin

    async def wiped(self) -> None:
        """Wait for the latest `Erase`, which goes on if the caller is cancelled."""
        assert self._task
        await asyncio.wait([self._task])
        if self._task.cancelled() or self._failure:
            why = "the Host closed" if self._task.cancelled() else repr(self._failure)
            message = f"The person's Session logs are not yet wiped ({why}). Run `forget` again."
            raise Refused("forget-unfinished", message, retryable=True) from self._failure

    def _begin(self, effect: Erase) -> None:
        # In order with each Session's other effects, so that no later delivery finds the old history.
        link, work = self._link, partial(self._erase, effect)
        self._task = link.in_order_of_all(effect.session_ids, work) if link else self._runner.spawn(work())

    async def _erase(self, effect: Erase) -> None:
        try:
            if self._link:
                await self._link.bring_all_to_rest(effect.session_ids)
            else:
                await self._runner.writer.run(self._runner.kernel[Forgetting].rest_forgotten)
            if self.engine:
                async with asyncio.timeout(ENGINE_SECONDS):
                    await self.engine.forget(effect.session_ids, effect.spared)
        except Exception as error:
            self._failure = error
        else:
            self._failure = None
