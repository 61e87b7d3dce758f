"""The settings by which a `DshEngine` reaches its model, and the refusals for when it cannot."""

import os
from enum import StrEnum

from attrs import frozen

from ...agents.endpoint import NO_KEY, checked_key
from ...errors import Refused
from ...values.text import clip, well_formed
from ..credentials import Credentials
from .messages import TurnResult

KEY_VARIABLE = "DEEPSEEK_API_KEY"


class ModelApi(StrEnum):
    """The protocol that a model's server speaks."""

    MESSAGES = "messages"
    """DeepSeek's Messages API."""
    OPENAI = "openai"
    """OpenAI-style chat completions."""


@frozen(kw_only=True)
class Settings:
    """The checked options of a `DshEngine`. `models` starts with the default; `base_url` is None for DeepSeek."""

    api: ModelApi
    base_url: str | None
    models: tuple[str, ...]
    instructions: str | None
    max_steps: int
    max_tokens: int
    request_timeout: float
    retries: int
    context_tokens: int
    max_output_tokens: int
    warm_sessions: int


def key_for(base_url: str | None, api_key: str | None) -> str:
    """Return the key to send. Only DeepSeek's own API gets the one in the environment."""
    if api_key is None:
        api_key = "" if base_url else os.environ.get(KEY_VARIABLE, "")
    if not (key := checked_key("api_key", api_key)) and not base_url:
        raise Refused("model-key", f"DeepSeek's API needs a key. Set {KEY_VARIABLE}, or pass api_key.")
    return key or NO_KEY


def explain(ended: TurnResult, settings: Settings, credentials: Credentials) -> Refused:
    """Turn the result of a turn that DSH ended early into a refusal of one line that names the fix."""
    server = f"The server at {settings.base_url}" if settings.base_url else "DeepSeek's API"
    said = clip(" ".join(credentials.hidden_in_error(well_formed(ended.message)).split()), 500)
    match ended.code:
        case "AUTH":
            # Servers quote part of a wrong key, which no search for the whole key would find.
            return Refused("model-key", f"{server} did not accept the API key. Set a valid key for it.")
        case "QUOTA" | "ACCOUNT_QUOTA":
            return Refused("model-quota", f"{server} has no credit left for this account ({said}).")
        case "TIMEOUT":
            seconds = settings.request_timeout
            return Refused("model-timeout", f"{server} took over {seconds:g} s to answer. Raise request_timeout.")
        case "TRANSPORT":
            return Refused("model-unreachable", f"{server} did not answer. Start it, or correct base_url.", True)
        case "RATE_LIMIT" | "SERVER":
            return Refused("model-unavailable", f"{server} is busy or down ({said}).", retryable=True)
        case "CONTEXT_WINDOW_EXCEEDED":
            return Refused("model-context", f"The input is too long ({said}). Set context_tokens to the model's own.")
        case "max-tokens":
            limit = settings.max_output_tokens
            return Refused("model-error", f"The answer was cut off at {limit:,} tokens. Raise max_output_tokens.")
        case "RUNTIME":
            return Refused("runtime-failed", f"The DSH runtime cannot read or write this Session's log ({said}).")
    return Refused("model-error", f"{server} failed the request ({ended.code}: {said}). Check model, base_url and api.")
