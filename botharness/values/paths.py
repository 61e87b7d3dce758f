"""Paths that an agent names, kept inside the folder that it was granted."""

import os
from pathlib import Path

from ..errors import Refused, invalid
from .text import clip


def resolve_inside(folder: Path, path: str, *, hidden: Path | None = None) -> Path:
    """Where `path` really leads, symlinks followed. It must stay in `folder`, and out of `hidden`."""
    # A grant is stored resolved, so a link here was put there later, perhaps by an agent with the folder above.
    if Path(os.path.realpath(folder)) != folder:
        raise Refused("outside-workspace", f"{folder} is now a link to another folder. A Human can grant that one.")
    try:
        target = (folder / path).resolve()
    except (ValueError, OSError, RuntimeError) as error:
        raise invalid("path", f"is not a usable path ({clip(str(error), 100)})") from error
    if not target.is_relative_to(folder) or (hidden and target.is_relative_to(hidden.resolve())):
        raise Refused("outside-workspace", f"{clip(path, 200)!r} is outside the Workspace. Name a path inside it.")
    return target
