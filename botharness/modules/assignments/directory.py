"""The Assignment Directory, and the open asks: read models over what the machines keep."""

import heapq
from collections.abc import Iterator
from typing import cast

from ...engines.protocol import Role
from ...kernel.kernel import Kernel
from ...kernel.module import MAX_STORY_ROWS, Module
from ...kernel.retention import IN
from ...machines.liveness import AT_REST, HOLDS_SLOT, IDLE, STOPPED, Liveness
from ...tools import ListAssignments
from ...tools.assignments import Activity, AssignmentInfo, LastRun, LatestReport, Order
from ...values import ids
from ...values.cursors import Page, Position, page_size, paged, position
from ...values.items import Ask, Report
from ...values.text import clip
from ...values.wire import dumps
from ..registry.cross_posts import CrossPosts
from ..registry.scopes import Scopes
from ..registry.sessions import Sessions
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


def _shelves(liveness: str | None, *, history: bool) -> list[tuple[int, str]]:
    """The values of `active` and `state` that a listing covers. Each is in order in an index, so a page merges them."""
    return [(active, state) for active, state in _SHELVES if (active or history) and liveness in (None, state)]


class Directory(Module):
    """The queries that show Assignments and their asks to agents and Humans."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._sessions = kernel[Sessions]
        self._scopes = kernel[Scopes]
        self._cross_posts = kernel[CrossPosts]
        self._runtime = kernel[Assignments]
        self._assignments = self._runtime.assignments

    def page(self, bot: int, scope: int | None, query: ListAssignments) -> Page[AssignmentInfo]:
        """A page of one scope's Assignments, or with `scope` None of all the bot's."""
        order, limit = query.order or Order.UPDATED, page_size(query.limit)
        scope = None if self._scopes.is_shared(bot) else scope
        listing = ("assignments", bot, str(scope), query.history, str(query.liveness), query.continuity_key, str(order))
        index, after, order_by = _AFTER[order]
        index, key = (index, "?5 IS NULL") if query.continuity_key is None else ("assignments_by_key", "key = ?5")
        index, whose = (index, "?6 IS NULL") if scope is None else ("assignments_by_scope", "scope = ?6")
        select = f"SELECT id, updated_at FROM assignments INDEXED BY {index} WHERE bot = ?1 AND {after} AND {key}"
        arms = [
            f"{select} AND {whose} AND active = {active} AND state = '{state}'"
            for active, state in _shelves(query.liveness, history=query.history)
        ]
        args = (bot, *position(query.cursor, listing, _START), limit + 1, query.continuity_key, scope)
        sql = f"{' UNION ALL '.join(arms)} ORDER BY {order_by} LIMIT ?4"
        rows = self._assignments.find(sql, args) if arms else []
        return paged(rows, limit, listing, lambda row: (row.updated_at, row.id), self.info)

    def latest(
        self, bots: list[int], liveness: str | None, history: bool, start: Position, limit: int
    ) -> list[Assignment]:
        """These bots' Assignments that were updated last, from a position on."""
        sql = (
            "SELECT -updated_at, id FROM assignments WHERE bot = ?1 AND active = ?2 AND state = ?3"
            " AND updated_at <= ?4 AND (updated_at < ?4 OR id > ?5) ORDER BY updated_at DESC, id LIMIT ?6"
        )
        shelves = _shelves(liveness, history=history)
        found = (row for bot in bots for shelf in shelves for row in self.store.all(sql, (bot, *shelf, *start, limit)))
        return self._assignments.each(id for _, id in heapq.nsmallest(limit, found))

    def count_active(self, bot: int) -> dict[str, int]:
        """How many of a bot's unfinished Assignments are in each state."""
        return dict(
            self.store.all("SELECT state, count() FROM assignments WHERE bot = ? AND active = 1 GROUP BY 1", (bot,))
        )

    def count_open_asks(self) -> dict[int, int]:
        """By bot."""
        return dict(self.store.all("SELECT bot, count() FROM asks WHERE state = 'open' GROUP BY bot"))

    def accepted(self) -> Iterator[tuple[str, str]]:
        """The Session and id of each committed delivery that an engine has accepted, one at a time."""
        sql = "SELECT session, id FROM intents WHERE state IN ('accepted', 'entered', 'stranded')"
        return ((f"{ids.SESSION}{row[0]!s}", f"{ids.INTENT}{row[1]!s}") for row in self.store.connection.execute(sql))

    def info(self, row: Assignment) -> AssignmentInfo:
        session, events, usage = self._sessions[row.id], self.events, self._runtime.usage
        tokens = usage.of_session(row.id)
        report = cast(Report | Ask, events.item(events[row.report])) if row.report else None
        return AssignmentInfo(
            session_id=row.public_id,
            bot=self.bots[row.bot].name,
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

    def open_asks(self, bot: int | None, limit: int | None = None, after: int = 0) -> list[Ask]:
        """The asks that can be answered now, oldest first. With `bot` None, every bot's."""
        whose = "?1 IS NULL" if bot is None else "bot = ?1"
        sql = f"SELECT id FROM asks INDEXED BY asks_open WHERE state = 'open' AND {whose} AND id > ?3"
        sql += " ORDER BY id LIMIT ?2"
        return [
            cast(Ask, self.events.item(ask))
            for ask in self.events.find(sql, (bot, -1 if limit is None else limit, after))
        ]

    def asks_of_scope(self, bot: int, scope: int, limit: int | None = None) -> list[Ask]:
        """The open asks that a scope may answer, oldest first: its own, and those that were passed on to it."""
        sql = (
            "SELECT id FROM asks INDEXED BY asks_open_by_scope WHERE state = 'open' AND bot = ? AND scope = ?"
            f" UNION SELECT id FROM asks WHERE id {IN} AND +state = 'open' ORDER BY id LIMIT ?"
        )
        args = (bot, scope, dumps(self._cross_posts.asks(bot, scope)), -1 if limit is None else limit)
        return [cast(Ask, self.events.item(ask)) for ask in self.events.find(sql, args)]

    def story_of(self, id: str) -> tuple[str, str, list[int]] | None:
        if (row := self._assignments.get(ids.number(ids.SESSION, id))) is None:
            return None
        sql = "SELECT root FROM intents WHERE session = ? ORDER BY id DESC LIMIT ?"
        roots = [root for (root,) in self.store.all(sql, (row.id, MAX_STORY_ROWS))]
        return Role.ASSIGNMENT, self.events[self._sessions[row.id].purpose or 0].text, roots
