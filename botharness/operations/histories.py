"""Copying the models' histories that `DshEngine` keeps in a profile."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..engines.local.histories import HISTORIES as HISTORIES
from ..engines.local.histories import histories
from .files import make_private

NAME_PATTERN = rf"{HISTORIES}/sessions(/[\w-][\w.-]*){{3}}\.jsonl"


def copy_histories(source: Path, target: Path) -> Iterator[str]:
    """Copy each history up to its last whole line, as one may be half written, and yield its name."""
    for path in histories(source):
        name = path.relative_to(source).as_posix()
        try:
            original = path.open("rb")
        except FileNotFoundError:
            continue  # It was pruned just now.
        make_private(target, name)
        with original, (target / name).open("wb") as copy:
            for line in original:
                if not line.endswith(b"\n"):
                    break
                copy.write(line)
            copy.flush()
            os.fsync(copy.fileno())
        yield name
