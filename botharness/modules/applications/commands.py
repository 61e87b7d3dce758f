"""The application's commands and queries for its own rows."""

from hashlib import blake2b
from typing import Any

from attrs import frozen

from ...errors import Refused, invalid
from ...kernel.module import Module
from ...kernel.rows import Row
from ...values import ids
from ...values.cursors import Page, page_size, paged, position
from ...values.text import clip
from ..inbox.inbox import Inbox
from .installed import Installed

SCHEMA = """
CREATE TABLE fire_keys (key TEXT PRIMARY KEY, digest BLOB NOT NULL, row_id TEXT NOT NULL) STRICT, WITHOUT ROWID;
"""


@frozen
class Firing:
    """A trigger for a row, or for the public id of one. `bot` and `cause` are for a row that is new."""

    row: Row | str
    trigger: str
    payload: tuple[object, ...]
    bot: str | None = None
    cause: str | None = None


class OwnRows(Module):
    """The commands behind `host.fire`, `host.row` and `host.rows`, with the table of their idempotency keys."""

    schema = SCHEMA
    migrations = (SCHEMA,)

    def fire(self, firing: Firing, key: str | None = None) -> Row:
        """Fire a trigger, unless it was fired under this key before, and return a copy of the row."""
        row = firing.row
        target = row.public_id if isinstance(row, Row) and row.id else row
        said = repr((target, str(firing.trigger), firing.payload, firing.bot, firing.cause)) if key else ""
        digest = blake2b(said.encode(errors="surrogatepass"), digest_size=16).digest()
        for stored, id in self.store.all("SELECT digest, row_id FROM fire_keys WHERE key = ?", (key,)):
            if stored != digest:
                raise Refused(
                    "idempotency-conflict", "That idempotency key was used for another firing. Use a new key."
                )
            return self.row(id)
        if isinstance(target, Row):
            target = self._add(target, firing.bot, firing.cause).public_id
        elif firing.bot is not None or firing.cause is not None:
            raise invalid("bot", "and `cause` go only with a new row")
        if (module := self.kernel.own.row(target, Row).module) in self.kernel[Installed].absent.values():
            raise Refused("module-missing", f"{target} belongs to the module {module.name}. Pass it in `modules`.")
        self.kernel.own.fire(target, firing.trigger, firing.payload, Row)
        if key:
            self.store.all("INSERT INTO fire_keys (key, digest, row_id) VALUES (?,?,?)", (key, digest, target))
        return self.row(target)

    def row(self, id: str) -> Row:
        return self.copied(self.kernel.own.row(id, Row))  # type: ignore[no-any-return]

    def page(self, row_type: type[Row], state: str | None, limit: int, cursor: str | None) -> Page[Any]:
        """Some rows of one machine, the newest first."""
        table, limit = self.kernel.own.table(row_type), page_size(limit)
        if state is not None and state not in row_type.lifecycle.states:
            raise invalid("state", f"must be one of {', '.join(row_type.lifecycle.states)}")
        listing, which = (table.name, str(state)), "?1 IS NULL" if state is None else "state = ?1"
        sql = f"SELECT id FROM {table.name} WHERE {which} AND id < ?2 ORDER BY id DESC LIMIT ?3"
        rows = table.find(sql, (state, position(cursor, listing, (0, 2**62))[1], limit + 1))
        return paged(rows, limit, listing, lambda row: (0, row.id), table.copy_of)

    def copied(self, result: Any) -> Any:
        """A result in which each row is a copy, so that nothing outside the transaction can change the real one."""
        if isinstance(result, Row):
            return self.table(type(result)).copy_of(result)
        if type(result) in (list, tuple):
            return type(result)(map(self.copied, result))
        return {key: self.copied(value) for key, value in result.items()} if type(result) is dict else result

    def _add(self, row: Row, bot: str | None, cause: str | None) -> Row:
        event = self.events.get(ids.number(ids.EVENT, cause))
        if cause is not None and event is None:
            raise Refused("not-found", f"There is no item {clip(cause, 80)!r}. Give the id of a message as `cause`.")
        owner = self.bots.named(bot).id if bot is not None else (event and event.bot) or 0
        work = event and (self.kernel[Inbox].of_event(event.id, owner) or event)
        if work and owner and work.bot != owner:  # Or the bot's reply to this row's news would go to another's chat.
            raise Refused("not-found", f"{cause} never reached {bot}. Give one of that bot's messages as `cause`.")
        return self.kernel.own.add(row, owner, work.root if work else None)
