"""The journal as people read it: what was stored, what moved, and who changed or was refused what."""

from typing import Any

from attrs import frozen

from ..modules.registry.bots import Bots
from ..store.store import Store
from ..values import ids
from ..values.items import Item
from .events import Events, as_item

SUBJECT_KINDS = {
    "event": ids.EVENT,
    "ask": ids.EVENT,
    "liveness": ids.SESSION,
    "delivery": ids.INTENT,
    "admission": ids.ADMISSION,
    "orchestrator": ids.BOT,
    "outbox": ids.OUTBOX,
}


@frozen(kw_only=True)
class _Line:
    seq: int
    at: float
    bot: str | None
    root_id: str | None


@frozen(kw_only=True)
class Fact(_Line):
    """A Source Event was stored."""

    item: Item


@frozen(kw_only=True)
class Transition(_Line):
    """A machine took an edge. `source` and `dest` are the same for an edge that only acts."""

    machine: str
    subject_id: str
    trigger: str
    source: str
    dest: str


@frozen
class AuditEntry:
    """A change to grants, settings or repairs; or, with a `code`, a refusal."""

    seq: int
    at: float
    actor: str
    action: str
    code: str | None
    detail: str


class Journal:
    def __init__(self, store: Store, bots: Bots, events: Events) -> None:
        self._store = store
        self._bots = bots
        self._events = events

    def end(self) -> int:
        return self._store.value("SELECT max(seq) FROM journal") or 0

    def after(self, seq: int, limit: int) -> list[Fact | Transition]:
        return [self.line(row) for row in self._store.all("SELECT * FROM journal WHERE seq > ? LIMIT ?", (seq, limit))]

    def audit(self, after: int, limit: int) -> list[AuditEntry]:
        return [
            AuditEntry(*row) for row in self._store.all("SELECT * FROM audit WHERE seq > ? LIMIT ?", (after, limit))
        ]

    def line(self, row: tuple[Any, ...]) -> Fact | Transition:
        seq, at, machine, subject, trigger, source, dest, bot, root = row
        name, root_id = self._bots[bot].name if bot else None, ids.public(ids.EVENT, root)
        if machine == "event":
            return Fact(seq=seq, at=at, bot=name, root_id=root_id, item=as_item(self._events[subject]))
        return Transition(
            seq=seq,
            at=at,
            bot=name,
            root_id=root_id,
            machine=machine,
            subject_id=f"{SUBJECT_KINDS[machine]}{subject}",
            trigger=trigger,
            source=source,
            dest=dest,
        )
