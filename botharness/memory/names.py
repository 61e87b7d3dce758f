"""The rules for a Memory's paths, and the one spelling in which listeners and Providers get them."""

import re
from unicodedata import category, normalize

from ..errors import Refused, invalid
from ..values.text import byte_length, clip

PERSONA_PATH = "persona.md"
MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255
MAX_DEPTH = 32

_UNUSABLE = re.compile("[\x00-\x1f\x7f-\x9f\\\\\u2028\u2029\ud800-\udfff]")
# "git~1" is the short name of .git on NTFS.
_HIDDEN = re.compile(r"\.|git~\d", re.IGNORECASE)


def folder_path(field: str, path: str) -> str:
    """Return `path` in NFC, without empty and `.` parts. The top folder is the empty string."""
    if _UNUSABLE.search(path):
        raise invalid(field, "must have no control character or backslash; separate folders with /")
    too_long = invalid(field, f"must be within {MAX_PATH_BYTES:,} bytes, {MAX_NAME_BYTES} a name and {MAX_DEPTH} names")
    if byte_length(path) > MAX_PATH_BYTES:
        raise too_long
    names = [name for name in normalize("NFC", path).split("/") if name not in ("", ".")]
    if path.startswith("/") or any(map(_is_hidden, names)):
        raise Refused(
            "outside-memory",
            f"{clip(path, 200)!r} is outside the Memory. Give a relative path in which no name starts with a dot.",
        )
    if len(names) > MAX_DEPTH or any(byte_length(name) > MAX_NAME_BYTES for name in names):
        raise too_long
    return "/".join(names)


def file_path(field: str, path: str) -> str:
    canonical = folder_path(field, path)
    if not canonical.lower().endswith((".md", ".markdown")):
        raise invalid(field, "must name a Markdown file, ending in .md")
    return canonical


def is_memory_file(path: str) -> bool:
    """Return whether a tool can name this file. A repository's other files stay out of sight."""
    try:
        return bool(file_path("path", path))
    except Refused:
        return False


def folded(path: str) -> str:
    """Return a form that is equal for any two paths that some file system takes for the same."""
    return normalize("NFC", normalize("NFD", path).casefold())


def visible(name: str) -> str:
    """Return `name` without format characters. HFS+ skips them, so ".git" can hide behind one."""
    return name if name.isascii() else "".join(c for c in name if category(c) != "Cf")


def file_not_found(path: str, advice: str | None = None) -> Refused:
    advice = advice or "List or search the Memory to see what it has."
    return Refused("file-not-found", f"The Memory has no file {path!r}. {advice}")


def _is_hidden(name: str) -> bool:
    return bool(_HIDDEN.match(visible(name)))
