"""The splitting of a long text into parts that each fit one message, cut where a reader would least mind."""

from array import array
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from ..errors import needs_extra

with needs_extra("feishu"):
    import regex

# \X alone would do, but in a row of flags it counts back to the first one each time.
_CHARACTER = regex.compile(r"\p{Regional_Indicator}{2}(?=\p{Regional_Indicator})|\X")


def split(text: str, limit: int, cost: Callable[[str], int]) -> list[str]:
    """Split `text` into parts that join to it again. In each, the code points' `cost` adds up to at most `limit`."""
    costs = {point: cost(point) for point in set(text)}
    spent = array("q", accumulate(map(costs.__getitem__, text), initial=0))
    last_visible = len(text.rstrip()) - 1
    parts, start = [], 0
    while (end := bisect_right(spent, spent[start] + limit) - 1) < len(text):
        if start < last_visible < end:
            end = last_visible  # Or the last part would be blank.
        parts.append(_head(text[start : end + 1]))
        start += len(parts[-1])
    return [*parts, text[start:]]


def _head(window: str) -> str:
    """Return the best beginning of `window`, whose last code point does not fit."""
    whole: list[str] = _CHARACTER.findall(window)[:-1]
    for breaks in (("\n", "\r\n"), (" ", "\t", "。")):
        for index in range(len(whole) - 1, len(whole) // 2, -1):
            if whole[index] in breaks:
                return "".join(whole[: index + 1])
    # Only a character that is itself over the limit, as a pile of accents can be, is cut.
    return "".join(whole) or window[:-1] or window
