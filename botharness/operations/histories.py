"""The models' histories that `DshEngine` keeps in a profile: a folder for each Session and subagent.

A history is JSON Lines, and only grows. Its first line names the Session that a subagent belongs to.
"""

import json
import os
import shutil
from collections.abc import Container, Iterator
from pathlib import Path

from .files import make_private

HISTORIES = "dsh"
NAME_PATTERN = rf"{HISTORIES}/sessions(/[\w-][\w.-]*){{3}}\.jsonl"


def copy_histories(source: Path, target: Path) -> Iterator[str]:
    """Copy each history up to its last whole line, as one may be half written, and yield its name."""
    for path in _histories(source):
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


def remove_histories(folder: Path, sessions: Container[str]) -> None:
    """Remove those of these Sessions, and of their subagents."""
    for path in _histories(folder):
        if path.exists() and (path.parent.name in sessions or _parent_of(path) in sessions):
            shutil.rmtree(path.parent)


def _histories(folder: Path) -> list[Path]:
    return sorted((folder / HISTORIES).glob("sessions/*/*/*.jsonl"))


def _parent_of(path: Path) -> str | None:
    with path.open("rb") as file:
        header = file.readline()
    return json.loads(header).get("parentSession") if header.endswith(b"\n") else None
