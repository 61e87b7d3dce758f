"""Keeping keys out of text. Providers echo them in errors, and a Workspace may hold a `.env` file."""

import os
import re
from collections.abc import Iterable, Iterator

from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

HIDDEN = "[credential hidden]"

_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
# Anything shorter is a placeholder, such as "none" or "postgres". Hiding it would garble ordinary text.
_SHORTEST = 12
_SHORTEST_IN_ERRORS = 5


class Credentials:
    """The keys of some models, and the secrets in this process's environment."""

    def __init__(self, models: Iterable[Model], settings: ModelSettings) -> None:
        named = [*os.environ.items(), *settings.get("extra_headers", {}).items()]
        named += [pair for model in models for pair in _held_by(model)]
        values = [value for name, value in named if isinstance(value, str) and _SECRET_NAME.search(name)]
        secrets = {value.strip().removeprefix("Bearer ") for value in values}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def hidden_in(self, text: str, shortest: int = _SHORTEST) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, HIDDEN)
        return text

    def describe(self, error: BaseException) -> str:
        """What went wrong, safe to store and show."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self.hidden_in_error(f"{type(error).__name__}: {error}")

    def hidden_in_error(self, text: str) -> str:
        return _URL_PASSWORD.sub(HIDDEN, self.hidden_in(text, _SHORTEST_IN_ERRORS))


def _held_by(model: Model) -> Iterator[tuple[str, str]]:
    """pydantic-ai has no accessor for a key, but the clients of the providers' SDKs agree on these names."""
    client = getattr(model, "client", None)
    yield from ((name, getattr(client, name, "")) for name in ("api_key", "auth_token"))
    yield from (model.settings or {}).get("extra_headers", {}).items()
    for fallback in getattr(model, "models", ()):
        yield from _held_by(fallback)
