"""The reads that tools need from outside the database, once the kernel has authorized them."""

import os
import stat
from codecs import getincrementaldecoder
from pathlib import Path

from attrs import evolve

from ..engines.protocol import Engine
from ..errors import Refused, invalid
from ..kernel.effects import FileRead, LogRead
from ..modules.messaging.attachments import ATTACHMENTS
from ..tools.assignments import Inspection
from ..values.paths import resolve_inside
from ..values.text import PAGE_CHARS, TextPage, clip

LOG_ENTRY_CHARS = 500


def read_file(profile: Path, call: FileRead) -> TextPage:
    """A page of a UTF-8 file. Offsets count bytes, so a page costs the same anywhere in it."""
    folder, hidden = (call.folder, profile) if call.folder else ((profile / ATTACHMENTS).resolve(), None)
    target, shown = resolve_inside(folder, call.path, hidden=hidden), repr(clip(call.path, 200))
    try:
        # O_NONBLOCK keeps a named pipe from hanging the read.
        with open(target, "rb", opener=lambda path, flags: os.open(path, flags | getattr(os, "O_NONBLOCK", 0))) as file:
            opened = os.fstat(file.fileno())
            # The Assignment may still be running, so check that no link was swapped in on the way.
            again = os.lstat(resolve_inside(folder, call.path, hidden=hidden))
            if not stat.S_ISREG(opened.st_mode) or not os.path.samestat(opened, again):
                raise Refused("not-text", f"{shown} is not a regular file.")
            if call.offset > opened.st_size:
                raise invalid("offset", "is past the end of the file")
            file.seek(call.offset)
            data = file.read(PAGE_CHARS)
    except OSError as error:
        raise Refused("not-found", f"{shown} cannot be read: {error.strerror}.") from error
    end = call.offset + len(data)
    decoder = getincrementaldecoder("utf-8" if call.offset else "utf-8-sig")()
    try:
        text = decoder.decode(data, final=end >= opened.st_size)
    except UnicodeDecodeError as error:
        raise Refused("not-text", f"{shown} is not UTF-8 text. It cannot be read here.") from error
    return TextPage(text, end - len(decoder.getstate()[0]) if end < opened.st_size else None)


async def read_log(engine: Engine, call: LogRead) -> Inspection:
    entries = await engine.read(call.assignment.session_id, call.before, call.limit + 1)
    window = tuple(evolve(entry, text=clip(entry.text, LOG_ENTRY_CHARS)) for entry in entries[-call.limit :])
    cost = sum(len(entry.text) for entry in window)
    return Inspection(call.assignment, window, cost, window[0].seq if len(entries) > call.limit else None)
