"""The ledger of an Orchestrator's calls, which lets items come back without their work being done twice.

A turn's changes are recorded under the turn. When it ends, they are copied to each item that will
come back, and otherwise dropped. A later turn that makes an equal call gets the recorded result,
and takes the record over, so the nth equal call meets the nth record.
"""

import json
from collections.abc import Collection, Iterator
from hashlib import blake2b
from operator import attrgetter
from typing import Any

from attrs import frozen

from ...engines.protocol import CommittedCall
from ...store.caches import RememberedValue
from ...store.store import Store
from ...tools.base import Tool
from ...values.text import clip
from ...values.wire import dumps

POSTPONING = ("assignment-capacity", "chain-budget")
"""The refusals whose work is not dropped with the turn."""
MAX_SHOWN_CALLS = 200
_SHOWN_CHARS = 400

# `owner` is a turn, or an admission if `kept`.
# `refused_work` is the part of the audit trail that a turn's end reads.
SCHEMA = """
CREATE TABLE calls (
    owner INTEGER NOT NULL, kept INTEGER NOT NULL, id INTEGER NOT NULL, digest BLOB NOT NULL, root INTEGER,
    intent INTEGER, tool TEXT NOT NULL, arguments TEXT NOT NULL, result TEXT NOT NULL,
    PRIMARY KEY (owner, digest, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_kept ON calls (id) WHERE kept;
CREATE TABLE refused_work (
    admission INTEGER NOT NULL, code TEXT NOT NULL, tool TEXT NOT NULL, aim BLOB NOT NULL,
    PRIMARY KEY (admission, code, tool, aim)
) STRICT, WITHOUT ROWID;
"""

_COLUMNS = "id, digest, root, intent, tool, arguments, result"
_OF_OWNERS = "owner IN (SELECT value FROM json_each(?))"
_values = attrgetter(*_COLUMNS.split(", "))


@frozen
class Call:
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
    def __init__(self, store: Store) -> None:
        self._store = store
        self._insert = store.inserts("calls", "INSERT INTO calls VALUES (?,0,?,?,?,?,?,?,?)")
        self._refused = RememberedValue(store, self._read_refused)

    def record(self, turn: int, call: Call) -> None:
        self._insert((turn, *_values(call)))

    def take(self, admissions: list[int], digest: bytes) -> Iterator[Call]:
        """The equal calls kept for these items, oldest first. Each one yielded is kept no longer."""
        sql = f"SELECT {_COLUMNS} FROM calls WHERE {_OF_OWNERS} AND digest = ? ORDER BY id LIMIT 1"
        while rows := self._store.all(sql, (dumps(admissions), digest)):
            call = Call(*rows[0])
            self._store.all("DELETE FROM calls WHERE id = ? AND kept", (call.id,))
            yield call

    def keep(self, turn: int, admission: int, except_roots: Collection[int | None]) -> bool:
        """Whether there was any call to leave with the item."""
        return self._store.writes(
            f"INSERT INTO calls SELECT ?, 1, {_COLUMNS} FROM calls"
            " WHERE owner = ? AND coalesce(root, 0) NOT IN (SELECT value FROM json_each(?))",
            (admission, turn, dumps(list(except_roots))),
        )

    def drop(self, owner: int) -> None:
        self._store.all("DELETE FROM calls WHERE owner = ?", (owner,))

    def committed(self, admissions: list[int]) -> tuple[CommittedCall, ...]:
        sql = f"SELECT id, tool, arguments, result FROM calls WHERE {_OF_OWNERS} GROUP BY id ORDER BY id DESC LIMIT ?"
        rows = reversed(self._store.all(sql, (dumps(admissions), MAX_SHOWN_CALLS)))
        return tuple(CommittedCall(tool, json.loads(args), json.loads(result)) for _, tool, args, result in rows)

    def note_refusal(self, admission: int, code: str, tool: str, aim: bytes) -> None:
        self._store.all("INSERT OR IGNORE INTO refused_work VALUES (?,?,?,?)", (admission, code, tool, aim))
        self.refused().add(admission)

    def note_served(self, admission: int, tool: str, aim: bytes) -> None:
        """Another kind of call serves the item, as does the refused one. A create for something else does not."""
        sql = "DELETE FROM refused_work WHERE admission = ? AND code = 'assignment-capacity' AND (tool <> ? OR aim = ?)"
        self._store.all(sql, (admission, tool, aim))

    def was_refused(self, admission: int, code: str | None) -> bool:
        sql = "SELECT 1 FROM refused_work WHERE admission = ? AND code = ? LIMIT 1"
        return admission in self.refused() and bool(self._store.all(sql, (admission, code)))

    def forget_refusals(self, admission: int) -> None:
        if admission in self.refused():
            self._store.all("DELETE FROM refused_work WHERE admission = ?", (admission,))
            self.refused().discard(admission)

    def refused(self) -> set[int]:
        """The admissions that may have refused work. They are few, and most turns have none."""
        return self._refused.get()

    def _read_refused(self) -> set[int]:
        return {admission for (admission,) in self._store.all("SELECT admission FROM refused_work")}
