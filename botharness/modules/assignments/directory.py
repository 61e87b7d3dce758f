"""The Assignment Directory, and the open asks: read models over what the machines keep."""

from typing import cast

from ...kernel.events import as_item
from ...machines.liveness import AT_REST, HOLDS_SLOT, IDLE, STOPPED, Liveness
from ...store.store import Store
from ...tools import ListAssignments
from ...tools.assignments import Activity, AssignmentInfo, LastRun, LatestReport, Order
from ...values import ids
from ...values.cursors import Page, Position, page_size, paged, position
from ...values.items import Ask, Report
from ...values.text import clip
from .assignment import Assignment
from .runtime import Assignments

PURPOSE_CHARS = 2000

_START: Position = (float("inf"), 2**62)
_AFTER = {
    Order.UPDATED: (
        "assignments_by_update",
        "updated_at <= ?2 AND (updated_at < ?2 OR id > ?3)",
        "updated_at DESC, id",
    ),
    Order.CREATED: ("assignments_by_creation", "id < ?3", "id DESC"),
}
_SHELVES = (*((1, state) for state in (*HOLDS_SLOT, *AT_REST)), (0, IDLE), (0, STOPPED))


def shelves(liveness: str | None, *, history: bool) -> list[tuple[int, str]]:
    """The values of `active` and `state` that a listing covers. Each is in order in an index, so a page merges them."""
    return [(active, state) for active, state in _SHELVES if (active or history) and liveness in (None, state)]


class Directory:
    def __init__(self, store: Store, assignments: Assignments) -> None:
        self._store = store
        self._bots = assignments.registry.bots
        self._sessions = assignments.registry.sessions
        self._assignments = assignments

    def page(self, bot: int, query: ListAssignments) -> Page[AssignmentInfo]:
        order, limit = query.order or Order.UPDATED, page_size(query.limit)
        listing = ("assignments", bot, query.history, str(query.liveness), query.continuity_key, str(order))
        index, after, order_by = _AFTER[order]
        index, key = (index, "?5 IS NULL") if query.continuity_key is None else ("assignments_by_key", "key = ?5")
        select = f"SELECT id, updated_at FROM assignments INDEXED BY {index} WHERE bot = ?1 AND {after} AND {key}"
        arms = [
            f"{select} AND active = {active} AND state = '{state}'"
            for active, state in shelves(query.liveness, history=query.history)
        ]
        args = (bot, *position(query.cursor, listing, _START), limit + 1, query.continuity_key)
        sql = f"{' UNION ALL '.join(arms)} ORDER BY {order_by} LIMIT ?4"
        rows = self._assignments.rows.find(sql, args) if arms else []
        return paged(rows, limit, listing, lambda row: (row.updated_at, row.id), self.info)

    def info(self, row: Assignment) -> AssignmentInfo:
        session, events, usage = self._sessions[row.id], self._assignments.events, self._assignments.registry.usage
        tokens = usage.of_session(row.id)
        report = cast(Report | Ask, as_item(events[row.report])) if row.report else None
        return AssignmentInfo(
            session_id=row.session_id,
            bot=self._bots[row.bot].name,
            purpose=clip(events[session.purpose or 0].text, PURPOSE_CHARS),
            continuity_key=row.key,
            liveness=Liveness(row.state),
            ask_id=ids.public(ids.EVENT, row.ask_id),
            root_id=f"{ids.EVENT}{row.root}",
            workspace=ids.public(ids.GRANT, session.workspace),
            model=session.model,
            dependencies=session.dependency_names,
            activity=Activity(row.turns, *usage.subagents(row.id), tokens.input_tokens, tokens.output_tokens),
            last_run=None if row.started_at is None else LastRun(row.started_at, row.ended_at, row.outcome),
            latest_report=LatestReport(report.id, report.state, report.preview) if report else None,
            updated_at=row.updated_at,
        )

    def open_asks(self, bot: int | None, limit: int | None = None) -> list[Ask]:
        """The asks that can be answered now, oldest first. With `bot` None, every bot's."""
        whose = "?1 IS NULL" if bot is None else "bot = ?1"
        sql = f"SELECT id FROM asks INDEXED BY asks_open WHERE state = 'open' AND {whose} ORDER BY id LIMIT ?2"
        rows = self._store.all(sql, (bot, -1 if limit is None else limit))
        return [cast(Ask, as_item(self._assignments.events[id])) for (id,) in rows]
