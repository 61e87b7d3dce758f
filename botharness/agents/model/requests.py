"""A turn's requests to its model: the caps, the timeout, the retries, and errors that name their fix."""

import asyncio
import json
import logging
import random
from dataclasses import replace

from attrs import define, field, frozen
from pydantic_ai import exceptions as failures
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponsePart, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from ...engines.credentials import Credentials
from ...engines.model_turn import TurnBudget
from ...engines.turn import Turn
from ...errors import Refused
from ...values.clock import wait
from ...values.text import clip, well_formed
from .history import History

LONGEST_BACKOFF = 120
"""In seconds. A provider that asks for a longer wait fails the turn, which would otherwise hold its slot."""

logger = logging.getLogger("botharness.model")


@frozen(kw_only=True)
class Limits:
    """The caps, timeout and retries that a `ModelAgent` was given."""

    max_steps: int
    max_tokens: int
    request_timeout: float
    retries: int
    history_chars: int


@define
class Requests:
    """The sender of one turn's requests to its model. The turn's subagents share it, and so share the caps."""

    turn: Turn
    model: Model
    settings: ModelSettings
    limits: Limits
    credentials: Credentials
    _budget: TurnBudget = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._budget = TurnBudget(self.turn, self.limits.max_steps, self.limits.max_tokens)

    async def respond(self, history: History, parameters: ModelRequestParameters) -> ModelResponse:
        """Return the model's next response. Raises `Refused`."""
        self._budget.take_step()
        response = await self._with_retries(history, parameters)
        self._budget.spend(response.usage.input_tokens, response.usage.output_tokens)
        is_empty = not (response.text or response.tool_calls)
        if is_empty and response.finish_reason in ("length", "content_filter", "error"):
            raise Refused("model-error", f"The model stopped with no answer. Its reason: {response.finish_reason}.")
        return replace(response, parts=[_well_formed(part) for part in response.parts])

    async def _with_retries(self, history: History, parameters: ModelRequestParameters) -> ModelResponse:
        retried = 0
        while True:
            outcome = await self._attempt(await history.window(), parameters)
            if isinstance(outcome, ModelResponse):
                return outcome
            # The provider's error is not chained to this one: its text and its traceback can hold the key.
            refusal = explain(outcome, self.model, self.credentials)
            if refusal.code == "model-context" and await history.cut():
                continue
            asked = getattr(outcome, "retry_after", None) or 0
            if not refusal.retryable or retried == self.limits.retries or asked > LONGEST_BACKOFF:
                raise refusal
            pause = max(asked, min(2**retried, LONGEST_BACKOFF) * random.uniform(0.75, 1))
            fields = {"bot": self.turn.bot, "session_id": self.turn.session_id}
            logger.warning("%s Trying again in %.0f s.", refusal.message, pause, extra=fields)
            await wait(self.turn.port.clock, pause)
            retried += 1

    async def _attempt(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> ModelResponse | Exception:
        seconds = self.limits.request_timeout
        try:
            async with asyncio.timeout(None) as deadline:
                timer = self.turn.port.clock.call_later(seconds, lambda: deadline.reschedule(0))
                try:
                    return await model_request(
                        self.model, messages, model_settings=self.settings, model_request_parameters=parameters
                    )
                finally:
                    timer.cancel()
        except Exception as error:
            return failures.ModelRequestTimeout(self.model.model_name, seconds) if deadline.expired() else error


def explain(error: BaseException, model: Model, credentials: Credentials) -> Refused:
    """Turn a failed request into a refusal of one line that holds no credential."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[-1]
    server = credentials.hidden_in_error(f"The server at {model.base_url}" if model.base_url else "The provider")
    said = clip(" ".join(credentials.describe(error).split()), 500)
    if isinstance(error, failures.ModelHTTPError):
        body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        said = clip(" ".join(credentials.hidden_in_error(f"HTTP {error.status_code}: {body}").split()), 500)
    status = getattr(error, "status_code", 0)
    match error:
        case failures.ModelRequestTimeout():
            return Refused("model-timeout", f"{server} gave no answer in {error.timeout:g} s. Raise request_timeout.")
        case _ if isinstance(error, failures.ModelAuthenticationError) or status == 401:
            # Providers quote part of a wrong key, which no search for the whole key would find.
            return Refused("model-key", f"{server} did not accept the API key. Set a valid key for it.")
        case failures.ModelQuotaExceededError():
            return Refused("model-quota", f"{server} says that the account's quota is used up ({said}). Add credit.")
        # The second is llama.cpp's, which pydantic-ai does not know.
        case (
            failures.ModelContextWindowExceededError()
            | failures.ModelAPIError(provider_error_type="exceed_context_size_error")
            | failures.ModelHTTPError(status_code=413)
        ):
            return Refused("model-context", f"One step is too long for the model ({said}). Give it a larger context.")
        case failures.ModelConnectionError():
            message = f"{server} cannot be reached. Check that it is running and that the URL is right."
            return Refused("model-unreachable", message, retryable=True)
        case _ if isinstance(error, _TRANSIENT) or status in (408, 409, 429) or status >= 500:
            return Refused("model-unavailable", f"{server} is busy or down ({said}).", retryable=True)
        case _ if isinstance(error, failures.ModelNotFoundError) or status == 404:
            message = f"{server} does not serve {model.model_name!r} ({said}). Check the model's name and the URL."
            return Refused("model-not-found", message)
    return Refused("model-error", f"The request to {model.model_name!r} failed ({said}).")


_TRANSIENT = (
    failures.ModelRateLimitError,
    failures.ModelUnavailableError,
    failures.ModelServerError,
    failures.ModelEmptyResponseError,
)


def _well_formed(part: ModelResponsePart) -> ModelResponsePart:
    """Mend any half of a surrogate pair, which a model can emit but which could be neither stored nor sent back."""
    if isinstance(part, TextPart | ThinkingPart):
        return replace(part, content=well_formed(part.content))
    if isinstance(part, ToolCallPart):
        text = part.args if isinstance(part.args, str) else json.dumps(part.args or {}, ensure_ascii=False)
        if (well_formed(text), well_formed(part.tool_name)) != (text, part.tool_name):
            return ToolCallPart(well_formed(part.tool_name), well_formed(text), part.tool_call_id)
    return part
