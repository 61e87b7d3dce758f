"""The one exception that the library raises on purpose."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class Refused(Exception):
    """A command was declined, and changed nothing.

    `code` is stable, `message` is written for a model or a person to act on, and
    `retryable` says whether the same command may succeed later.
    """

    def __init__(
        self, code: str, message: str, retryable: bool = False, details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(code, message, retryable, details)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.details = dict(details or {})

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def invalid(field: str, problem: str) -> Refused:
    """The refusal of one wrong argument."""
    return Refused("invalid-arguments", f"`{field}` {problem}.", details={"field": field})


def first_cause(error: BaseException) -> BaseException:
    """The error itself, or the first one inside a group of them."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature needs the `{extra}` extra ({error.name} is missing). "
            f"In a clone of botharness, run: pip install '.[{extra}]'",
            name=error.name,
        ) from error
