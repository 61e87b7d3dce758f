"""The parser of JSON from outside into frozen values. A wrong type is refused by its path, and never guessed at."""

import json
from typing import Any, TypeVar

from attrs import has
from cattrs import BaseValidationError, Converter, transform_error
from cattrs.v import format_exception

from ..errors import Refused
from ..values.text import clip, well_formed

T = TypeVar("T")


class InvalidValue(ValueError):
    """The error for a wrong value in a payload. It is safe to show, because it does not quote the value."""


converter = Converter()


@converter.register_structure_hook
def _text(value: object, _: type) -> str:
    # Ids and times come as numbers from many senders.
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InvalidValue("expected a string")
    return well_formed(str(value))


@converter.register_structure_hook
def _flag(value: object, _: type) -> bool:
    if not isinstance(value, bool):
        raise InvalidValue("expected true or false")
    return value


def parse(document: bytes | str, kind: type[T]) -> T:
    try:
        data = json.loads(document)
    except (ValueError, RecursionError):
        raise unreadable("it is not JSON") from None
    return structure(data, kind)


def structure(data: object, kind: type[T]) -> T:
    if not isinstance(data, dict):
        raise unreadable("expected a JSON object")
    try:
        return converter.structure(data, kind)
    except BaseValidationError as error:
        raise unreadable("; ".join(transform_error(error, format_exception=_describe))) from None


def unreadable(problem: str) -> Refused:
    return Refused("invalid-payload", f"The payload cannot be read: {clip(well_formed(problem), 500)}.")


def encode(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _describe(error: BaseException, kind: type | None) -> str:
    if kind and has(kind) and isinstance(error, TypeError | AttributeError):
        return "expected an object"
    return str(error) if isinstance(error, InvalidValue) else format_exception(error, kind)
