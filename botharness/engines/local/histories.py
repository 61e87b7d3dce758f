"""The models' histories that `DshEngine` keeps in a profile: a folder for each Session and subagent.

A history is JSON Lines, and only grows. Its first line names the Session that a subagent belongs to. They stay when a
profile changes its engine, so finding and removing them needs no DSH.
"""

import json
import shutil
from collections.abc import Container
from pathlib import Path

HISTORIES = "dsh"


def histories(folder: Path) -> list[Path]:
    return sorted((folder / HISTORIES).glob("sessions/*/*/*.jsonl"))


def remove_histories(folder: Path, sessions: Container[str]) -> None:
    """Remove those of these Sessions, and of their subagents."""
    for path in histories(folder):
        if path.exists() and (path.parent.name in sessions or _parent_of(path) in sessions):
            shutil.rmtree(path.parent)


def _parent_of(path: Path) -> str | None:
    with path.open("rb") as file:
        header = file.readline()
    return json.loads(header).get("parentSession") if header.endswith(b"\n") else None
