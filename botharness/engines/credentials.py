"""The filter that keeps keys out of text. Providers echo them in errors, and a Workspace may hold a `.env` file."""

import json
import os
import re
from collections.abc import Iterable

from ..errors import first_cause

HIDDEN = "[credential hidden]"

_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
# Anything shorter is a placeholder, such as "none" or "postgres". Hiding it would garble ordinary text.
_SHORTEST = 12
_SHORTEST_IN_ERRORS = 5


class Credentials:
    """The secrets among `named` values and in this process's environment. A secret is known by its name."""

    def __init__(self, named: Iterable[tuple[str, object]]) -> None:
        pairs = (*os.environ.items(), *named)
        values = [value for name, value in pairs if isinstance(value, str) and _SECRET_NAME.search(name)]
        secrets = {value.strip().removeprefix("Bearer ") for value in values}
        spellings = [(spelling, len(secret)) for secret in secrets for spelling in _spellings(secret)]
        self._spellings = sorted(spellings, key=lambda each: len(each[0]), reverse=True)

    def hidden_in(self, text: str, shortest: int = _SHORTEST) -> str:
        for spelling, length in self._spellings:
            if length >= shortest:
                text = text.replace(spelling, HIDDEN)
        return text

    def describe(self, error: BaseException) -> str:
        """Return a description of the error that is safe to store and show."""
        error = first_cause(error)
        return self.hidden_in_error(f"{type(error).__name__}: {error}")

    def hidden_in_error(self, text: str) -> str:
        return _URL_PASSWORD.sub(HIDDEN, self.hidden_in(text, _SHORTEST_IN_ERRORS))


def _spellings(secret: str) -> set[str]:
    """Return the secret as it is, as a tool's JSON result escapes it, and as a quoted message splits its lines."""
    return {secret, json.dumps(secret, ensure_ascii=False)[1:-1], "> ".join(secret.splitlines(keepends=True))}
