"""The ledger of agents' calls, which lets work that was cut off come back without being done twice.

A turn's changes are recorded under the turn. When it ends, they are copied to each thing that will
come back, and otherwise dropped. A later turn that makes an equal call gets the recorded result,
and takes the record over, so the nth equal call meets the nth record.
"""

import json
from collections.abc import Callable, Collection, Iterator
from hashlib import blake2b
from operator import attrgetter
from typing import Any

from attrs import frozen

from ..engines.protocol import CommittedCall
from ..store.store import Store
from ..tools.base import Tool
from ..values.text import clip
from ..values.wire import dumps

MAX_SHOWN_CALLS = 200
_SHOWN_CHARS = 400

# `owner` is a turn; or, if `kept`, an admission or an Assignment.
SCHEMA = """
CREATE TABLE calls (
    owner INTEGER NOT NULL, kept INTEGER NOT NULL, id INTEGER NOT NULL, digest BLOB NOT NULL, root INTEGER,
    intent INTEGER, tool TEXT NOT NULL, arguments TEXT NOT NULL, result TEXT NOT NULL,
    PRIMARY KEY (owner, digest, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_kept ON calls (id) WHERE kept;
"""

_COLUMNS = "id, digest, root, intent, tool, arguments, result"
_INSERT = f"INSERT INTO calls (owner, kept, {_COLUMNS})"
_RECORD = f"{_INSERT} VALUES (?,0,?,?,?,?,?,?,?)"
_OF_OWNERS = "owner IN (SELECT value FROM json_each(?))"
_values = attrgetter(*_COLUMNS.split(", "))


@frozen
class LedgerEntry:
    """A committed change. `arguments` (clipped) and `result` are JSON; `intent` is the delivery that it began."""

    id: int
    digest: bytes
    root: int | None
    intent: int | None
    tool: str
    arguments: str
    result: str


def fingerprint(tool: Tool[Any]) -> tuple[bytes, str]:
    """A digest that equal calls share, and the arguments as a later turn is shown them."""
    arguments = tool.arguments()
    shown = dumps(arguments)
    digest = blake2b((tool.tool_name + shown).encode(), digest_size=16).digest()
    if len(shown) > _SHOWN_CHARS:
        shown = dumps({name: clip(v, _SHOWN_CHARS) if isinstance(v, str) else v for name, v in arguments.items()})
    return digest, shown


class Ledger:
    """The table of calls."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._defer = store.buffer("calls").defer

    def record(self, turn: int, entry: LedgerEntry) -> None:
        self._defer(_RECORD, (turn, *_values(entry)))

    def take(self, owners: list[int], digest: bytes) -> Iterator[LedgerEntry]:
        """The equal calls kept for these, oldest first. Each one yielded is kept no longer."""
        sql = f"SELECT {_COLUMNS} FROM calls WHERE {_OF_OWNERS} AND digest = ? ORDER BY id LIMIT 1"
        while rows := self._store.all(sql, (dumps(owners), digest)):
            entry = LedgerEntry(*rows[0])
            self._store.all("DELETE FROM calls WHERE id = ? AND kept", (entry.id,))
            yield entry

    def keep(self, turn: int, owner: int, except_roots: Collection[int | None] = ()) -> bool:
        """Leave a copy of the turn's calls with `owner`, and say whether there were any."""
        return self._store.writes(
            f"{_INSERT} SELECT ?, 1, {_COLUMNS} FROM calls"
            " WHERE owner = ? AND coalesce(root, 0) NOT IN (SELECT value FROM json_each(?))",
            (owner, turn, dumps(list(except_roots))),
        )

    def narrow(self, owner: int, keeps: Callable[[int | None], bool]) -> None:
        """Leave with `owner` only the calls whose root passes `keeps`."""
        for (root,) in self._store.all("SELECT DISTINCT root FROM calls WHERE owner = ?", (owner,)):
            if not keeps(root):
                self._store.all("DELETE FROM calls WHERE owner = ? AND root IS ?", (owner, root))

    def drop(self, owner: int) -> None:
        self._defer("DELETE FROM calls WHERE owner = ?", (owner,))

    def drop_roots(self, roots: Collection[int]) -> None:
        self._store.all("DELETE FROM calls WHERE root IN (SELECT value FROM json_each(?))", (dumps(list(roots)),))

    def drop_rootless_arguments(self, owners: list[int]) -> None:
        """Stop showing the arguments of calls that may have been for anyone. An equal call still meets its record."""
        self._store.all(f"UPDATE calls SET arguments = '{{}}' WHERE {_OF_OWNERS} AND root IS NULL", (dumps(owners),))

    def committed(self, owners: list[int]) -> tuple[CommittedCall, ...]:
        sql = f"SELECT id, tool, arguments, result FROM calls WHERE {_OF_OWNERS} GROUP BY id ORDER BY id DESC LIMIT ?"
        rows = reversed(self._store.all(sql, (dumps(owners), MAX_SHOWN_CALLS)))
        return tuple(CommittedCall(tool, json.loads(args), _as_object(result)) for _, tool, args, result in rows)

    def last_id(self) -> int:
        return self._store.value("SELECT max(id) FROM calls") or 0


def _as_object(result: str) -> dict[str, Any]:
    value = json.loads(result)
    return value if isinstance(value, dict) else {"result": value}
