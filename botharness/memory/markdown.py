"""A file's bytes as an agent sees them, and changes that keep the way a Human's editor saved it."""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from typing import Literal
from unicodedata import normalize

from ..errors import Refused, invalid

_MARK_RUN = re.compile(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64})")


def normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Normalize `text`, long runs of combining marks in pieces: Python sorts them in quadratic time, under the GIL."""
    return text if text.isascii() else "".join(normalize(form, piece) for piece in _MARK_RUN.split(text))


def text_of(path: str, data: bytes) -> str:
    """Return the text without a byte-order mark, and with LF line ends."""
    return _lf(_decoded(path, data))


def rewritten(data: bytes, text: str) -> bytes:
    """Encode `text` with the byte-order mark and line ends of the `data` that it replaces."""
    return _mark(data) + _with_line_ends(data, text.removeprefix("\ufeff")).encode()


def edited(path: str, data: bytes, old: str, new: str) -> bytes:
    """Replace the one `old` in `data`, however its line ends and accents are spelled. All other bytes stay."""
    if not old:
        raise invalid("old", "must not be empty")
    saved = _decoded(path, data)
    text, passage = _comparable(saved), _comparable(old)
    start = text.find(passage)
    if start < 0:
        raise Refused("no-match", f"{path!r} does not contain `old`. Read the file and copy the passage exactly.")
    if text.find(passage, start + 1) >= 0:
        raise Refused("ambiguous-match", f"{path!r} contains `old` more than once. Include more of the text around it.")

    def in_saved(offset: int) -> int:
        if saved == text:
            return offset
        return bisect_right(range(len(saved) + 1), offset, key=lambda end: len(_comparable(saved[:end]))) - 1

    before, after = saved[: in_saved(start)], saved[in_saved(start + len(passage)) :]
    return _mark(data) + (before + _with_line_ends(data, new) + after).encode()


def _decoded(path: str, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused(
            "not-utf-8",
            f"{path!r} is not UTF-8 (at byte {error.start:,}). A Human must save it as UTF-8 and commit it.",
        ) from None


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _comparable(text: str) -> str:
    return normalized("NFC", _lf(text))


def _mark(data: bytes) -> bytes:
    return BOM_UTF8 if data.startswith(BOM_UTF8) else b""


def _with_line_ends(data: bytes, text: str) -> str:
    mostly_crlf = 2 * data.count(b"\r\n") > data.count(b"\n")
    return _lf(text).replace("\n", "\r\n") if mostly_crlf else _lf(text)
