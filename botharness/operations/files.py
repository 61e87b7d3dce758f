"""The files that make up a profile, and how to tell that each is whole."""

from hashlib import file_digest
from pathlib import Path

from ..kernel.kernel import Kernel
from ..store.database import Database, create_private

MANIFEST = "backup.json"
"""What makes a folder a backup."""
MAX_PROBLEMS = 20
"""A check stops after this many."""


def attachments_in(kernel: Kernel) -> list[tuple[str, int]]:
    """The id of each attachment whose bytes were stored, with the chain of the message that names it."""
    return kernel.store.all(
        "SELECT value ->> 0, chain FROM events, json_each(detail, '$.attachments')"
        " WHERE detail LIKE '%\"attachments\"%' AND value ->> 4 IS NULL"
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def damage_in(database: Database) -> list[str]:
    return [text for (text,) in database.all(f"PRAGMA integrity_check({MAX_PROBLEMS})") if text != "ok"]


def make_private(folder: Path, name: str) -> None:
    """Make the file `name` under `folder`, and each folder on the way to it, for their owner alone."""
    for parent in reversed(Path(name).parents):
        (folder / parent).mkdir(mode=0o700, exist_ok=True)
    create_private(folder / name)
