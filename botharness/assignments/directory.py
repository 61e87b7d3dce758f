"""The Assignment Directory, and the open asks: read models over what the machines keep."""

from typing import cast

from .. import ids
from ..cursors import Position, page_size, paged, position
from ..events import as_item
from ..items import Ask, Report
from ..machines.liveness import HOLDS_SLOT, Liveness
from ..store.store import Store
from ..text import clip
from ..tools import ListAssignments
from ..tools.assignments import Activity, AssignmentInfo, LastRun, LatestReport, Order, Page
from .assignment import Assignment
from .runtime import Assignments

PURPOSE_CHARS = 2000

_START: Position = (float("inf"), 2**62)
_AFTER = {
    Order.UPDATED: ("updated_at <= ?2 AND (updated_at < ?2 OR id > ?3)", "updated_at DESC, id"),
    Order.CREATED: ("id < ?3", "id DESC"),
}


class Directory:
    def __init__(self, store: Store, assignments: Assignments) -> None:
        self._store = store
        self._bots = assignments.registry.bots
        self._sessions = assignments.registry.sessions
        self._assignments = assignments

    def page(self, bot: int, query: ListAssignments) -> Page[AssignmentInfo]:
        order, limit = query.order or Order.UPDATED, page_size(query.limit)
        listing = ("assignments", bot, query.history, str(query.liveness), query.continuity_key, str(order))
        after, order_by = _AFTER[order]
        source, where = (
            "assignments",
            f"bot = ?1 AND {after} AND (?5 IS NULL OR state = ?5) AND (?6 IS NULL OR key = ?6)",
        )
        if query.liveness in HOLDS_SLOT:
            source, where = "assignments INDEXED BY assignments_in_slots", f"{where} AND holds_slot"
        elif query.continuity_key is not None:
            source, where = "assignments INDEXED BY assignments_by_key", f"{where} AND key = ?6"
        arms = [
            f"SELECT id, updated_at FROM {source} WHERE {where} AND active = {n}" for n in (1, 0)[: 1 + query.history]
        ]
        rows = self._assignments.rows.find(
            f"{' UNION ALL '.join(arms)} ORDER BY {order_by} LIMIT ?4",
            (bot, *position(query.cursor, listing, _START), limit + 1, query.liveness, query.continuity_key),
        )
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
