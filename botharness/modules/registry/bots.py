"""The PersonaBot registry."""

from attrs import frozen

from ...errors import Refused
from ...store.caches import Remembered
from ...store.store import Store
from ...values.text import clip

SCHEMA = """
CREATE TABLE bots (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, instructions TEXT, model TEXT, removed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX bots_by_name ON bots (name) WHERE NOT removed;
"""


@frozen
class Bot:
    id: int
    name: str
    instructions: str | None
    model: str | None
    removed: bool


class Bots:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_id = Remembered(store, self._read)
        self._by_name = Remembered(store, self._named)

    def add(self, name: str, instructions: str | None, model: str | None) -> int:
        id = self._store.next_id()
        self._store.all("INSERT INTO bots VALUES (?,?,?,?,0)", (id, name, instructions, model))
        return id

    def update(self, id: int, instructions: str | None, model: str | None) -> bool:
        """Set both exactly, and say whether that changed anything."""
        self._forget()
        sql = "UPDATE bots SET instructions = ?1, model = ?2 WHERE id = ?3 AND (instructions, model) IS NOT (?1, ?2)"
        return self._store.writes(sql, (instructions, model, id))

    def remove(self, id: int) -> None:
        self._store.all("UPDATE bots SET removed = 1 WHERE id = ?", (id,))
        self._forget()

    def find(self, name: str) -> int | None:
        id: int | None = self._store.value("SELECT id FROM bots WHERE name = ? AND NOT removed", (name,))
        return id

    def named(self, name: str) -> Bot:
        return self._by_name[name]

    def ids(self) -> list[int]:
        return [id for (id,) in self._store.all("SELECT id FROM bots WHERE NOT removed")]

    def names(self) -> list[str]:
        return [name for (name,) in self._store.all("SELECT name FROM bots WHERE NOT removed ORDER BY name")]

    def __getitem__(self, id: int) -> Bot:
        return self._by_id[id]

    def _read(self, id: int) -> Bot:
        [row] = self._store.all("SELECT id, name, instructions, model, removed FROM bots WHERE id = ?", (id,))
        return Bot(*row)

    def _named(self, name: str) -> Bot:
        id = self.find(name)
        if id is None:
            raise Refused("not-found", f"There is no bot named {clip(name, 80)!r}. Check the name, or add the bot.")
        return self[id]

    def _forget(self) -> None:
        self._by_id.clear()
        self._by_name.clear()
