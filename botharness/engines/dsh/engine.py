"""The home of `DshEngine`. DSH takes the turns, and `LocalEngine`'s log keeps the promises that DSH does not make.

DSH drops queued messages on a cancel, a shutdown or a crash. So deliveries are accepted into the
profile's Session log and wait there, and the runtime is handed each one at the step that it enters.
"""

import asyncio
from collections.abc import Collection, Iterable

from ...agents.endpoint import checked_base_url, checked_timeout
from ...errors import invalid
from ...tools.base import checked_choice
from ...values.text import checked_int, checked_name, checked_text
from ..credentials import Credentials
from ..local import LocalEngine
from ..protocol import EngineHost, Outcome, TurnEnded
from ..turn import Turn
from .runtime import Runtime, RuntimeLost
from .settings import ModelApi, Settings, key_for
from .turn import DshTurn

FOLDER = "dsh"


class DshEngine(LocalEngine):
    """An engine that runs every Session in one DeepSeek Harness process, which starts with the first turn.

    With no `base_url` the model is DeepSeek's, and `api_key` defaults to DEEPSEEK_API_KEY. A `base_url`
    is an OpenAI-style server's, unless `api` is "messages". `models` are the others that a bot or an
    Assignment may name. `max_steps` and `max_tokens` cap one turn with its subagents, and
    `request_timeout` is in seconds. History is summarised to fit `context_tokens`, of which an answer
    may take `max_output_tokens`. The `warm_sessions` that rested last stay open in the runtime.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api: ModelApi | str | None = None,
        instructions: str | None = None,
        models: Iterable[str] = (),
        max_steps: int = 100,
        max_tokens: int = 5_000_000,
        request_timeout: float = 600,
        retries: int = 6,
        context_tokens: int = 128_000,
        max_output_tokens: int | None = None,
        warm_sessions: int = 16,
    ) -> None:
        base_url = None if base_url is None else checked_base_url("base_url", base_url, key_goes_in="api_key")
        api = checked_choice("api", api or (ModelApi.OPENAI if base_url else ModelApi.MESSAGES), ModelApi)
        if api is ModelApi.OPENAI and not base_url:
            raise invalid("base_url", 'is required when api is "openai"')
        if isinstance(models, str):
            raise invalid("models", "must be a list of names")
        checked_int("context_tokens", context_tokens, 8_000, 10**8)
        output = context_tokens // 8 if max_output_tokens is None else max_output_tokens
        self._settings = Settings(
            api=api,
            base_url=base_url,
            models=tuple(dict.fromkeys(checked_name("model", name) for name in (model, *models))),
            instructions=None if instructions is None else checked_text("instructions", instructions),
            max_steps=checked_int("max_steps", max_steps, 1, 10**6),
            max_tokens=checked_int("max_tokens", max_tokens, 1, 10**12),
            # The runtime's timers overflow at 24 days.
            request_timeout=min(checked_timeout(request_timeout), 10**6),
            retries=checked_int("retries", retries, 0, 100),
            context_tokens=context_tokens,
            max_output_tokens=checked_int("max_output_tokens", output, 1, context_tokens // 2),
            warm_sessions=checked_int("warm_sessions", warm_sessions, 0, 10_000),
        )
        self._key = key_for(base_url, api_key)
        self._credentials = Credentials([("api_key", self._key)])
        self._runtime: Runtime | None = None
        self._closing: set[asyncio.Future[None]] = set()
        super().__init__(orchestrator=self._take_turn, assignment=self._take_turn, models=self._settings.models)

    @property
    def runtime_pid(self) -> int | None:
        """The id of the runtime's process, if one is running."""
        return self._runtime.pid if self._runtime else None

    async def start(self, host: EngineHost) -> None:
        await super().start(host)
        self._folder = host.folder.absolute() / FOLDER

    async def forget(self, session_ids: Collection[str], spared: Collection[str]) -> None:
        if self._runtime:
            await self._runtime.release(session_ids)
        await super().forget(session_ids, spared)

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._retire_runtime()
            await asyncio.gather(*self._closing)

    async def _take_turn(self, turn: Turn) -> str | TurnEnded:
        if self._runtime is None or self._runtime.lost:
            self._retire_runtime()
            self._runtime = Runtime(self._folder, self._settings, self._key, self._credentials)
        try:
            return await DshTurn(turn, self._settings, self._credentials).run(self._runtime)
        except RuntimeLost:
            return TurnEnded(turn.session_id, turn.id, Outcome.INTERRUPTED, "The DSH runtime ended during the turn.")

    def _retire_runtime(self) -> None:
        runtime, self._runtime = self._runtime, None
        if runtime:
            self._closing.add(closed := runtime.close())
            closed.add_done_callback(self._closing.discard)
