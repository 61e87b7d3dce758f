"""Reads: what a tool or a query returns, and what a delivery holds, is what the rows say."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from attrs import astuple, evolve

from ....engines.protocol import Snapshot
from ....errors import Refused
from ....kernel.effects import Deliver, FileRead, LogRead, MemoryUse, Replied
from ....modules.applications.commands import OwnRows
from ....modules.assignments.directory import Directory
from ....modules.inbox.inbox import Inbox
from ....modules.messaging.accounts import Accounts
from ....modules.messaging.channels import Channels
from ....modules.registry.grants import Grants
from ....modules.registry.usage import Usage
from ....modules.router import Router
from ....store.store import Cache
from ....store.tables import RowBuffer
from ....tools import ListAssignments
from ....values import ids
from ....values.cursors import Page
from ....values.text import TextPage
from ..jobs import AppliedJob
from ..snapshots import UNSENT, DatabaseState, number
from ..steps import Violation
from ..world import Oracle, World
from . import views
from .asks import AsksOracle
from .reach import Seat, is_shared, seat_for, seat_of
from .scopes import ScopesOracle
from .views import item_of

PAGE_CHARS = 16_000
LISTINGS = (
    ListAssignments(),
    ListAssignments(history=True, order="created"),
    ListAssignments(history=True, liveness="idle"),
    ListAssignments(history=True, continuity_key="shed"),
)

Comparisons = Iterator[tuple[str, object, object]]
"""What was asked, what came back, and what should have."""

_SHOWN = "What is shown is what is stored: all of it, in its order, and nothing else."


class QueriesOracle(Oracle):
    """The oracle of what agents are given. `ask_everything` does the same for the application's queries."""

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.call and not applied.code:
            _compare(_of_tool(applied, applied.before, applied.before.sessions[number(applied.call.session_id)]))
        if applied.effects or applied.events:
            _compare(_of_effects(applied, world))


def ask_everything(world: World) -> None:
    """Run each of the application's queries, page by page, and compare what the store remembers with what it holds."""
    for queries in (_of_assignments, _of_bots, _of_messages, _of_profile, _of_memory):
        _compare(queries(world, world.db))
    world.oracle(AsksOracle).judge_repairs(world)


def _compare(comparisons: Comparisons) -> None:
    for what, got, wanted in comparisons:
        if got != wanted:
            raise Violation(_SHOWN, f"{what} gave {str(got)[:600]}, not {str(wanted)[:600]}.")


def _of_tool(applied: AppliedJob, db: DatabaseState, session: Any) -> Comparisons:
    name, given, result, bot = applied.action, applied.arguments, applied.result, session.bot
    listed: list[Any] | None = None
    seat = seat_of(db, session)
    match name:
        case "list_assignments":
            listed = views.directory_of(db, *seat, given)
        case "inbox_list":
            listed = views.inbox_of(db, seat)
        case "channel_list":
            listed = views.channels_of(db, seat)
        case "channel_read":
            source = db.events.get(session.source)
            where = (source.conversation, source.thread) if source else (db.channel(bot, given["channel"]).id, None)
            said = views.messages_in(db, *where)
            if db.conversations[where[0]].kind == "peers":
                said = [message for message in said if seat_for(db, bot, number(message.id)) == seat]
            yield name, list(result.items), views.lines_of(said[-given["limit"] :])
        case "inspect_assignment":
            yield name, result, LogRead(views.info_of(db, db.session(given["session_id"])), None, given["limit"])
        case "inbox_read":
            row = db.admission(bot, given["id"])
            known = [e for e in db.revisions(row.event)[-1:] if e.label == "recall" or db.admission(bot, e.id)]
            text = (known or [db.events[row.revision or row.event]])[0].text
            yield name, result, TextPage(text[:PAGE_CHARS], PAGE_CHARS if len(text) > PAGE_CHARS else None)
        case "inbox_decide":
            state = applied.after.admission(bot, given["id"]).state
            yield name, astuple(result), (given["id"], views.ATTENTION.get(state, state))
        case "read_artifact":
            grant = db.grants[db.sessions[db.events[number(given["id"])].session].workspace]
            yield name, result, FileRead(Path(grant.folder), given["path"], 0)
        case "read_attachment":
            yield name, result, FileRead(None, views.detail_of(db.events[number(given["id"])])["attachments"][0][0], 0)
        case _ if isinstance(result, MemoryUse):
            own = next(row.repository for row in db.memories if row.bot == bot)
            wanted = (
                (own, f"s{session.id}", session.memory) if session.purpose else (own, db.bots[bot].name, "read-write")
            )
            yield name, (result.repository.id, result.caller.actor.id, result.caller.access), wanted
    if listed is not None:
        yield name, (list(result.items), bool(result.cursor)), (listed[: given["limit"]], len(listed) > given["limit"])


def _of_effects(applied: AppliedJob, world: World) -> Comparisons:
    db = applied.after
    replies = [effect.message for effect in applied.effects if isinstance(effect, Replied)]
    yield "The news of a reply", replies, [item_of(db, event) for event in applied.events if event.reply_to]
    for effect in (each for each in applied.effects if isinstance(each, Deliver)):
        session, own = db.sessions[number(effect.session.session_id)], world.kernel.own.tools
        tools = effect.session.tools
        yield "A Session's tools", {*tools} - own.keys(), views.tools_of(world, db, session) - own.keys()
        frozen = [row.text for row in db.personas if row.session == session.id]
        intent = session.purpose and db.intents[number(effect.delivery.id)]
        seat = seat_for(db, session.bot, intent.root) if intent else seat_of(db, session)
        snapshot = Snapshot(
            session_id=f"s{session.id}",
            bot=db.bots[session.bot].name,
            role=session.role,
            tools=tools,
            scope=ids.public("c", seat.scope or None),
            instructions=session.instructions,
            persona=frozen[0] if frozen and session.has_persona else None,
            model=session.model,
            purpose=session.purpose and db.events[session.purpose].text,
            workspace=session.workspace and views.grant_of(db, db.grants[session.workspace]),
            dependencies=tuple(json.loads(session.dependencies or "[]")),
            own_tools=tuple(own[name] for name in own if name in tools and name in views.tools_of(world, db, session)),
        )
        yield "A delivery", (effect.session, bool(effect.persona_from)), (snapshot, session.has_persona and not frozen)
        if session.purpose:
            request = db.events[db.intents[number(effect.delivery.id)].request]
            yield "A delivery", effect.delivery.items, (item_of(db, request),)


def _of_assignments(world: World, db: DatabaseState) -> Comparisons:
    if not (rows := db.rows("assignments")):
        return
    directory, bots = world.kernel[Directory], list(db.bots)
    asks = [row for row in db.rows("asks") if row.state == "open"]
    for bot in bots:
        for query in LISTINGS:
            wanted = views.directory_of(db, bot, None, query.arguments())
            yield str(query), _pages(partial(_directory_page, directory, bot, query), wanted), wanted
        counted = Counter(row.state for row in rows if row.bot == bot and views.is_active(row))
        yield "count_active", directory.count_active(bot), counted
        yield "open_asks", directory.open_asks(bot), [item_of(db, db.events[row.id]) for row in asks if row.bot == bot]
    passed = world.oracle(ScopesOracle).passed
    for seat in _seats(db):
        own = [row for row in asks if seat_for(db, row.bot, row.root) == seat or (row.id, seat) in passed]
        yield "A scope's asks", [ask.id for ask in directory.asks_of_scope(*seat)], [f"e{row.id}" for row in own]
    named = [f"e{row.id}" for row in asks]
    yield "open_asks", [ask.id for ask in directory.open_asks(None, 1)], named[:1]
    yield "open_asks", [ask.id for ask in directory.open_asks(None, after=asks[0].id if asks else 0)], named[1:]
    yield "count_open_asks", directory.count_open_asks(), Counter(row.bot for row in asks)
    latest = directory.latest(bots, None, True, (float("inf"), 0), 2)
    yield (
        "latest",
        [row.id for row in latest],
        [row.id for row in sorted(rows, key=lambda r: (-r.updated_at, r.id))[:2]],
    )
    for row in db.rows("intents")[-3:]:
        unsent = any(e.session == row.session and e.id <= row.id and e.state in UNSENT for e in db.intents.values())
        sending = any(e.session == row.session and e.state == "sending" for e in db.intents.values())
        if not (unsent and sending):  # A request that a Human retries may wait behind a later one.
            yield "has_unsent", world.kernel[Router].has_unsent(f"s{row.session}", row.id), unsent


def _of_bots(world: World, db: DatabaseState) -> Comparisons:
    kernel, bots = world.kernel, [row for row in db.bots.values() if not row.removed]
    yield "The bots", kernel.bots.names(), sorted(row.name for row in bots)
    yield "The Channels", kernel[Channels].all(), views.channels_of(db, None)
    lanes = Counter((row.bot, row.lane) for row in db.rows("admissions") if row.state not in views.FINISHED)
    yield "count_lanes", {(bot, lane): count for bot, lane, count in kernel[Inbox].count_lanes()}, lanes
    for seat in _seats(db):
        entries, channels = views.inbox_of(db, seat), views.channels_of(db, seat)
        yield "An Inbox", _pages(partial(kernel[Inbox].entries, *seat), entries), entries
        yield "A scope's Channels", _pages(partial(kernel[Channels].of_scope, *seat), channels), channels
        rows = [row for row in db.grants.values() if row.bot == seat.bot and not row.revoked]
        for home in (None, seat.scope):
            grants = [views.grant_of(db, row) for row in rows if home is None or row.conversation in (0, home)]
            yield "A bot's grants", list(kernel[Grants].in_force(seat.bot, home)), grants


def _seats(db: DatabaseState) -> list[Seat]:
    """The scopes that have an Orchestrator, and to which work can now come."""
    rows = [row for row in db.orchestrators.values() if row.state != "retired"]
    return [Seat(row.bot, row.scope) for row in rows if not (row.scope and is_shared(db, row.bot))]


def _of_messages(world: World, db: DatabaseState) -> Comparisons:
    channels, events = world.kernel[Channels], db.rows("events")
    for id, thread in dict.fromkeys([*((id, None) for id in db.conversations), *_threads(events)]):
        wanted, place = views.messages_in(db, id, thread), db.conversations[id]
        yield "A conversation", _pages(partial(channels.read, id, thread), wanted, backwards=True), wanted
        if place.kind == "dm" and not db.bots[place.owner].removed:
            yield "read_dm", channels.read_dm(db.bots[place.owner].name, place.name, 2), wanted[-2:]
    for event in [event for event in events if event.kind == "message"][-4:]:
        replies: Any = [item_of(db, each) for each in events if each.reply_to == event.id]
        if replies[1:]:
            yield "The next reply", channels.replies(f"e{event.id}", replies[0].id, 1), replies[1:2]
        yield "The replies", _or_code(channels.replies, f"e{event.id}", None, 50), replies[:50] or _no_reply(db, event)


def _no_reply(db: DatabaseState, event: Any) -> object:
    """The code that says why no reply to a message is coming, or an empty list if one may."""
    rows = [row for row in db.admissions.values() if row.event == event.id]
    codes = {"ignored": "ignored", "needs-repair": "needs-repair", "halted": "needs-repair"}
    reasons = ["ignored" if db.bots[row.bot].removed else codes.get(row.state) for row in rows]
    if not rows and event.chain == event.id and db.conversations[event.conversation].kind != "channel":
        return "ignored"
    return reasons[0] if reasons and all(reasons) else []


def _of_profile(world: World, db: DatabaseState) -> Comparisons:
    kernel, accounts = world.kernel, world.kernel[Accounts]
    for row in db.tokens:
        yield (
            "A Session's tokens",
            astuple(kernel[Usage].of_session(row.session)),
            views.tokens_of(db, "session", row.session),
        )
        yield "A root's tokens", astuple(kernel[Usage].of_root(row.root)), views.tokens_of(db, "root", row.root)
    if db.accounts:
        yield "The allowances", sorted(astuple(a)[1:] for a in accounts.allowances()), sorted(a[1:] for a in db.allowed)
        yield "The strangers", {astuple(each)[1:] for each in accounts.strangers()}, {row[1:] for row in db.strangers}
        grants = {
            (f"g{row.id}", db.conversations[row.conversation].title)
            for row in db.service_grants.values()
            if not row.revoked
        }
        yield "The Service Grants", {(grant.id, grant.channel) for grant in accounts.grants()}, grants
    for table in kernel.own.tables:
        rows = db.rows(table.name)[::-1]
        for state in dict.fromkeys([None, *(row.state for row in rows[:1])]):
            wanted = [(row.id, row.state) for row in rows if state in (None, row.state)]
            found = _pages(partial(kernel[OwnRows].page, table.row_type, state), wanted)
            yield f"The rows of {table.name}", [(row.id, row.state) for row in found], wanted
    lines, entries = db.rows("journal")[-4:], db.rows("audit")[-3:]
    for first, rest in [(lines[0], lines[1:3])] if lines else ():
        shown = [(line.seq, line.bot, line.root_id) for line in kernel.journal.after(first.seq, 2)]
        yield "The journal", shown, [(e.seq, e.bot and db.bots[e.bot].name, e.root and f"e{e.root}") for e in rest]
        story = [line for line in reversed(db.journal.values()) if line.root and line.root == first.root]
        yield "A story", kernel.journal.of_root(first.root, 3), story[:3]
    yield "The audit trail", list(map(astuple, kernel.journal.audit_after(entries[0].seq, 1))), entries[1:2]


def _of_memory(world: World, db: DatabaseState) -> Comparisons:
    """What the store holds in memory is what it finds once it has forgotten everything."""
    store = world.kernel.store
    caches = [(cache, dict(cache)) for cache in store.remembered if isinstance(cache, Cache)]
    tables = [each for each in store.buffers.values() if isinstance(each, RowBuffer)]
    rows = [(table, id, table.get(id)) for table in tables for id in db.tables[table.name]]
    store.forget()
    yield from (("A cache", value, cache[key]) for cache, values in caches for key, value in values.items())
    yield from ((f"A row of {table.name} in memory", row, table.get(id)) for table, id, row in rows)


def _pages(fetch: Callable[[int, str | None], Page[Any]], wanted: list[Any], *, backwards: bool = False) -> list[Any]:
    """All of a listing, read in two pages or three."""
    size, found, cursor = max(len(wanted) // 2, 1), list[Any](), None
    for _ in range(3):
        page = fetch(size, cursor)
        if len(page.items) > size or (cursor and not page.items):
            return ["a page of the wrong size"]
        found = [*page.items, *found] if backwards else [*found, *page.items]
        if (cursor := page.cursor) is None:
            break
    return found


def _directory_page(
    directory: Directory, bot: int, query: ListAssignments, limit: int, cursor: str | None
) -> Page[Any]:
    return directory.page(bot, None, evolve(query, limit=limit, cursor=cursor))


def _threads(events: list[Any]) -> list[tuple[int, str | None]]:
    return [(event.conversation, event.thread) for event in events if event.thread][-2:]


def _or_code(query: Callable[..., object], *args: object) -> object:
    try:
        return query(*args)
    except Refused as refusal:
        return refusal.code
