"""Durable timers, the one way in which time reaches a machine: a row sets one, and it fires a trigger on that row."""

import logging
from typing import TYPE_CHECKING

from ..errors import Refused
from ..store.database import STORAGE_ERRORS
from ..values.text import clip, well_formed
from ..values.wire import dumps
from .effects import Alarm

if TYPE_CHECKING:
    from .kernel import Kernel
    from .rows import Row

RETRY_SECONDS = 60.0
MAX_AT_ONCE = 200
"""More that are due ring in the next batch, so that they hold up nobody."""

SCHEMA = """
CREATE TABLE timers (
    subject INTEGER NOT NULL, machine TEXT NOT NULL, trigger TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (subject, machine, trigger)
) STRICT, WITHOUT ROWID;
CREATE INDEX timers_by_time ON timers (at);
"""

_SET = "INSERT OR REPLACE INTO timers (subject, machine, trigger, at) VALUES (?,?,?,?)"
_CANCEL = "DELETE FROM timers WHERE (subject, machine, trigger) = (?,?,?)"

logger = logging.getLogger("botharness.host")


class Timers:
    """The table of timers. A row has at most one for each trigger."""

    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        self._store = kernel.store
        self._defer = kernel.store.buffer("timers").defer

    def set(self, subject: int, machine: str, trigger: str, at: float) -> None:
        self._defer(_SET, (subject, machine, trigger, at))
        self._store.effects.append(Alarm(at))

    def cancel(self, subject: int, machine: str, trigger: str) -> None:
        self._defer(_CANCEL, (subject, machine, trigger))

    def of_row(self, subject: int, machine: str) -> dict[str, float]:
        """When each of a row's timers is due, by its trigger."""
        return dict(
            self._store.all("SELECT trigger, at FROM timers WHERE (subject, machine) = (?,?)", (subject, machine))
        )

    def count(self, machine: str) -> int:
        return int(self._store.value("SELECT count() FROM timers WHERE machine = ?", (machine,)))

    def triggers(self, machine: str) -> frozenset[str]:
        """The triggers for which some row of a machine has a timer."""
        rows = self._store.all("SELECT DISTINCT trigger FROM timers WHERE machine = ?", (machine,))
        return frozenset(trigger for (trigger,) in rows)

    def end_stale(self, row_type: "type[Row]") -> None:
        """End each timer whose row is gone or has no edge for it, as a migration or a change of rules can leave it."""
        machine = row_type.lifecycle
        self._store.all(
            "DELETE FROM timers WHERE machine = ? AND coalesce("
            f"(SELECT state FROM {row_type.table_name} WHERE id = timers.subject) || ' ' || timers.trigger, '')"
            " NOT IN (SELECT value FROM json_each(?))",
            (machine.name, dumps([f"{source} {trigger}" for source, trigger, _ in machine.moves()])),
        )

    def ring(self) -> None:
        """Fire the timers that are due, and ask to be called again for the next. One that fails harms no other."""
        store, kernel = self._store, self._kernel
        if not kernel.life.works:
            return
        due = "SELECT subject, machine, trigger, at FROM timers WHERE at <= ? ORDER BY at, subject LIMIT ?"
        for subject, machine, trigger, at in store.all(due, (store.now(), MAX_AT_ONCE)):
            try:
                store.apply(self._fire, subject, machine, trigger, at)
            except STORAGE_ERRORS:
                raise
            except Exception as error:
                timer = f"`{trigger}` on {kernel.tables[machine].row_type.prefix}{subject}"
                logger.exception("The timer %s failed, and is tried again in %g s", timer, RETRY_SECONDS)
                code = error.code if isinstance(error, Refused) else "timer-failed"
                kernel.journal.audit("timer", trigger, well_formed(clip(f"{timer}: {error!r}", 500)), code)
                self.set(subject, machine, trigger, store.now() + RETRY_SECONDS)
        if (next_at := store.value("SELECT min(at) FROM timers")) is not None:
            store.effects.append(Alarm(next_at))

    def _fire(self, subject: int, machine: str, trigger: str, at: float) -> None:
        """Fire one timer, unless one that rang before it has cancelled or moved it."""
        if self._store.writes(f"{_CANCEL} AND at = ?", (subject, machine, trigger, at)):
            if row := self._kernel.tables[machine].get(subject):
                row.fire(trigger)
            self._store.flush()  # So that a write which the database refuses counts against this timer.
