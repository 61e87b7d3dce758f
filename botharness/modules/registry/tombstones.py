"""The idempotency keys of messages that were forgotten, as salted hashes, so that a redelivered one stays dropped."""

from ...kernel.erasure import salted
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...store.store import Cache

SCHEMA = """
CREATE TABLE tombstones (digest BLOB PRIMARY KEY, event INTEGER NOT NULL) STRICT, WITHOUT ROWID;
"""

Address = tuple[str, int, str]
"""A conversation's kind, owner and name, which are known before it exists."""


class Tombstones(Module):
    """The table of those hashes, each with the id that its message had."""

    schema = SCHEMA
    migrations = (SCHEMA,)

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._any = Cache(self.store, "SELECT 1 FROM tombstones LIMIT 1", bool)

    def add(self, address: Address, key: str, event: int) -> None:
        sql = "INSERT OR IGNORE INTO tombstones (digest, event) VALUES (?, ?)"
        self.store.all(sql, (salted(self.store, *address, key), event))

    def find(self, address: Address, key: str | None) -> int | None:
        """The id of the forgotten message that had this key, if one did."""
        if key is None or not self._any[()]:
            return None
        sql = "SELECT event FROM tombstones WHERE digest = ?"
        event: int | None = self.store.value(sql, (salted(self.store, *address, key),))
        return event
