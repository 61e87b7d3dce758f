"""The calls that were refused for capacity or budget in an open turn, so that its end does not drop their work."""

from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...store.store import Cache

POSTPONING = ("assignment-capacity", "chain-budget")
"""The refusals whose work is not dropped with the turn."""

SCHEMA = """
CREATE TABLE refused_work (
    admission INTEGER NOT NULL, code TEXT NOT NULL, tool TEXT NOT NULL, aim BLOB NOT NULL,
    PRIMARY KEY (admission, code, tool, aim)
) STRICT, WITHOUT ROWID;
"""


class RefusedWork(Module):
    """The table of those refusals, by the item that each call was for. `aim` tells one call's work from another's."""

    schema = SCHEMA

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._any = Cache(self.store, "SELECT 1 FROM refused_work LIMIT 1", bool)

    def exists(self) -> bool:
        """Whether any open turn has had such a refusal. Few do."""
        return self._any[()]

    def note_refusal(self, admission: int, code: str, tool: str, aim: bytes) -> None:
        sql = "INSERT OR IGNORE INTO refused_work (admission, code, tool, aim) VALUES (?,?,?,?)"
        self.store.all(sql, (admission, code, tool, aim))

    def note_served(self, admission: int, tool: str, aim: bytes) -> None:
        """Drop the refusals that a successful call makes good: its own, and those of any other tool.

        So a create that is refused is served by a later request or reply, but not by a create for something else.
        """
        sql = "DELETE FROM refused_work WHERE admission = ? AND code = 'assignment-capacity' AND (tool <> ? OR aim = ?)"
        self.store.all(sql, (admission, tool, aim))

    def was_refused(self, admission: int, code: str | None) -> bool:
        sql = "SELECT 1 FROM refused_work WHERE admission = ? AND code = ? LIMIT 1"
        return self.exists() and bool(self.store.all(sql, (admission, code)))

    def drop(self, admission: int) -> None:
        if self.exists():
            self.store.all("DELETE FROM refused_work WHERE admission = ?", (admission,))
