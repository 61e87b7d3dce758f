"""The files that make up a profile, and how to tell that each is whole."""

from hashlib import file_digest
from pathlib import Path

from ..store.database import create_private

MANIFEST = "backup.json"
"""What makes a folder a backup."""
MAX_PROBLEMS = 20
"""A check stops after this many."""


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def make_private(folder: Path, name: str) -> None:
    """Make the file `name` under `folder`, and each folder on the way to it, for their owner alone."""
    for parent in reversed(Path(name).parents):
        (folder / parent).mkdir(mode=0o700, exist_ok=True)
    create_private(folder / name)
