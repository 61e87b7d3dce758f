"""How a DshEngine reaches its model, and how a failure to reach it is put into words."""

import os
from enum import StrEnum
from urllib.parse import urlsplit

from attrs import field, frozen

from ...errors import Refused, invalid
from ...text import clip, well_formed
from .messages import Ended

KEY_VARIABLE = "DEEPSEEK_API_KEY"


class Api(StrEnum):
    MESSAGES = "messages"
    """DeepSeek's Messages API."""
    OPENAI = "openai"
    """OpenAI-style chat completions."""


@frozen(kw_only=True)
class Settings:
    """`models` starts with the default. `base_url` is None for DeepSeek's own."""

    api: Api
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


@frozen
class ApiKey:
    secret: str = field(repr=False)

    def hidden_in(self, text: str) -> str:
        # A short key is a placeholder, such as "none", and hiding it would garble ordinary text.
        return text.replace(self.secret, "[credential hidden]") if len(self.secret) >= 12 else text


def checked_key(api_key: str | None, base_url: str | None) -> ApiKey:
    """DeepSeek's key is taken from the environment for DeepSeek alone, so that no other server is sent it."""
    if api_key is None:
        api_key = "" if base_url else os.environ.get(KEY_VARIABLE, "")
    if not isinstance(api_key, str) or not ((key := api_key.strip()).isascii() and key.isprintable()):
        raise invalid("api_key", "must be one line of ASCII text")
    if not key and not base_url:
        raise Refused("model-key", f"DeepSeek's API needs a key. Set {KEY_VARIABLE}, or pass api_key.")
    return ApiKey(key or "none")  # The runtime insists on one, even for a server that does not.


def checked_url(base_url: str) -> str:
    try:
        url = urlsplit(str(base_url).strip())
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in url.netloc or url.query or url.fragment:
        raise invalid("base_url", "must be like http://127.0.0.1:8080/v1, with no password or query; use api_key")
    return url.geturl().rstrip("/")


def explain(ended: Ended, settings: Settings) -> Refused:
    """A turn that DSH ended early, as one line that names the fix."""
    server = f"The server at {settings.base_url}" if settings.base_url else "DeepSeek's API"
    said = clip(" ".join(well_formed(ended.message).split()), 500)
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
