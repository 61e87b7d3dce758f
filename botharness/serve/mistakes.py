"""The refusals for mistakes in the file. Each names a key as TOML spells it, and never a value, which may be secret."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from attrs import AttrsInstance, fields_dict

from ..errors import Refused

Key = tuple[str | int, ...]

BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_CODE = "invalid-config"


def format_key(key: Key) -> str:
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else "." + (step if BARE_KEY.fullmatch(step) else json.dumps(step, ensure_ascii=False))
        for step in key
    )
    return "".join(steps).removeprefix(".")


def mistake(key: Key, problem: str) -> Refused:
    return Refused(_CODE, f"`{format_key(key)}` {problem}.", details={"key": format_key(key)})


def unreadable(problem: str) -> Refused:
    return Refused(_CODE, f"The file {problem}.")


def raise_all(mistakes: Iterable[Refused]) -> None:
    """Raise the mistakes, if any, as one refusal, so that mending a file takes one round."""
    if found := list(mistakes):
        raise Refused(_CODE, "\n".join(each.message for each in found), details=found[0].details)


def hint(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, 1)
    return f"Did you mean `{close[0]}`" if close else f"The choices are: {', '.join(choices) or 'none'}"


@contextmanager
def blaming(*key: str | int, table: AttrsInstance | None = None) -> Iterator[None]:
    """Make a refusal in the block name this key or, if it is about one option of `table`, that option's key."""
    try:
        yield
    except Refused as refusal:
        if refusal.code == _CODE:
            raise
        field = refusal.details.get("field")
        keys = [name for name in fields_dict(type(table)) if name in (field, f"{field}_env")] if table else []
        if keys:
            name = next((name for name in keys if getattr(table, name) is not None), keys[0])
            problem = refusal.message.removeprefix(f"`{field}` ").removesuffix(".")
            is_secret = name != field and getattr(table, name) is not None
            raise mistake((*key, name), f"names a value that {problem}" if is_secret else problem) from None
        raise Refused(
            refusal.code, f"`{format_key(key)}`: {refusal.message}", details={"key": format_key(key)}
        ) from None
