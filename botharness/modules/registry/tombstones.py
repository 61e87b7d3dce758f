"""The idempotency keys of messages that were forgotten, as salted hashes, so that a redelivered one stays dropped."""

from ...kernel.erasure import salted
from ...kernel.module import Module

SCHEMA = """
CREATE TABLE tombstones (digest BLOB PRIMARY KEY, event INTEGER NOT NULL) STRICT, WITHOUT ROWID;
"""

_ANY = "has_tombstones"
"""The setting without which no message need be hashed."""

Address = tuple[str, int, str]
"""A conversation's kind, owner and name, which are known before it exists."""


class Tombstones(Module):
    """The table of those hashes, each with the id that its message had."""

    schema = SCHEMA
    migrations = (SCHEMA,)

    def add(self, address: Address, key: str, event: int) -> None:
        sql = "INSERT OR IGNORE INTO tombstones (digest, event) VALUES (?, ?)"
        self.store.all(sql, (salted(self.store, *address, key), event))
        if not self.store.setting(_ANY):
            self.store.set_setting(_ANY, 1)

    def find(self, address: Address, key: str | None) -> int | None:
        """The id of the forgotten message that had this key, if one did."""
        if key is None or not self.store.setting(_ANY):
            return None
        sql = "SELECT event FROM tombstones WHERE digest = ?"
        event: int | None = self.store.value(sql, (salted(self.store, *address, key),))
        return event
