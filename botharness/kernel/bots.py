"""The PersonaBots of a profile. Every row, event and journal line may name one."""

from enum import StrEnum

from attrs import frozen

from ..errors import Refused
from ..store.store import Cache, Store
from ..values.text import clip

SCHEMA = """
CREATE TABLE bots (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, instructions TEXT, model TEXT, removed INTEGER NOT NULL DEFAULT 0,
    scoping TEXT NOT NULL DEFAULT 'shared'
) STRICT;
CREATE UNIQUE INDEX bots_by_name ON bots (name) WHERE NOT removed;
"""
# A bot of Generation 1 has one history, which must open whole.
MIGRATION = "ALTER TABLE bots ADD COLUMN scoping TEXT NOT NULL DEFAULT 'shared';"

_SELECT = "SELECT id, name, instructions, model, removed, scoping FROM bots"


class Scoping(StrEnum):
    """Whether a bot has an Orchestrator for each conversation, or one that all share."""

    CONVERSATION = "conversation"
    SHARED = "shared"


@frozen
class Bot:
    """A PersonaBot. One that was `removed` keeps its history, and frees its name."""

    id: int
    name: str
    instructions: str | None
    model: str | None
    removed: bool
    scoping: str


class Bots:
    """The table of bots."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_id = Cache(store, f"{_SELECT} WHERE id = ?", lambda rows: Bot(*rows[0]))

    def add(self, name: str, instructions: str | None, model: str | None, scoping: Scoping) -> int:
        id = self._store.next_id()
        sql = "INSERT INTO bots (id, name, instructions, model, scoping) VALUES (?,?,?,?,?)"
        self._store.all(sql, (id, name, instructions, model, scoping))
        return id

    def update(self, id: int, instructions: str | None, model: str | None) -> bool:
        """Set both exactly, and say whether that changed anything."""
        sql = "UPDATE bots SET instructions = ?1, model = ?2 WHERE id = ?3 AND (instructions, model) IS NOT (?1, ?2)"
        return self._store.writes(sql, (instructions, model, id))

    def set_scoping(self, id: int, scoping: Scoping) -> bool:
        """Say whether that changed anything."""
        return self._store.writes("UPDATE bots SET scoping = ?1 WHERE id = ?2 AND scoping <> ?1", (scoping, id))

    def remove(self, id: int) -> None:
        self._store.all("UPDATE bots SET removed = 1 WHERE id = ?", (id,))

    def find(self, name: str) -> int | None:
        id: int | None = self._store.value("SELECT id FROM bots WHERE name = ? AND NOT removed", (name,))
        return id

    def named(self, name: str) -> Bot:
        if id := self.find(name):
            return self[id]
        raise Refused("not-found", f"There is no bot named {clip(name, 80)!r}. Check the name, or add the bot.")

    def ids(self, *, removed_too: bool = False) -> list[int]:
        return [id for (id,) in self._store.all("SELECT id FROM bots WHERE ? OR NOT removed", (removed_too,))]

    def names(self) -> list[str]:
        return [name for (name,) in self._store.all("SELECT name FROM bots WHERE NOT removed ORDER BY name")]

    def last_id(self) -> int:
        return self._store.value("SELECT max(id) FROM bots") or 0

    def __getitem__(self, id: int) -> Bot:
        return self._by_id[id]
