"""What agents and Humans are to be shown of a state, worked out from its rows in the plainest way."""

import json
from itertools import starmap
from pathlib import Path
from typing import Any

from ....tools import TOOLS
from ....tools.assignments import Activity, AssignmentInfo, LastRun, LatestReport
from ....tools.inbox import InboxEntry
from ....tools.messaging import ChannelInfo, ChannelLine
from ....values import ids
from ....values.items import Actor, Ask, Attachment, Item, Message, Notice, Report, Request, Revision, Undelivered
from ....values.sessions import WorkspaceGrant
from ....values.text import clip
from ..snapshots import DatabaseState
from ..world import World
from .reach import Seat, may_write, seat_for

SPILL_BYTES, SPILL_CHARS, PREVIEW_CHARS, LINE_CHARS = 2048, 400, 64_000, 2000

ATTENTION: dict[str, Any] = dict.fromkeys(("steering", "digest", "held", "silent", "unwoken"), "pending")
ATTENTION |= {"backoff": "retrying", "capacity": "deferred"}
"""What an agent is told of an item's state, where that is not the state's own name."""
FINISHED = ("handled", "ignored", "coalesced")

_READS = ("memory_read", "memory_list", "memory_search", "memory_history")
_MEMORY = {"read": _READS, "read-write": (*_READS, "memory_write", "memory_edit", "memory_rename", "memory_delete")}
_ORCHESTRATOR_TOOLS = TOOLS.keys() - {"report_to_orchestrator", *_MEMORY["read-write"]}


def tools_of(world: World, db: DatabaseState, session: Any) -> set[str]:
    """The tools that a Session has, with all that an application declares for its role."""
    tools = world.kernel.own.tools.keys() & world.kernel.handlers[session.role].keys()
    if any(row.bot == session.bot for row in db.memories):
        tools.update(_MEMORY.get("read-write" if session.role == "orchestrator" else session.memory, ()))
    if session.role == "orchestrator":
        return tools | _ORCHESTRATOR_TOOLS
    return tools | {"report_to_orchestrator", *["channel_read"] * bool(session.source)}


def item_of(db: DatabaseState, event: Any, *, revision: Any = None, repeats: int = 1, root: int | None = None) -> Item:
    """An event as an agent is given it."""
    id, text, about, detail = f"e{event.id}", (revision or event).text, _event(event.about), detail_of(event)
    limit, keep = (PREVIEW_CHARS, PREVIEW_CHARS - 200) if event.conversation else (SPILL_BYTES, SPILL_CHARS)
    is_cut = len(text) > limit and event.kind != "request"
    mark = f"… [cut from {len(text):,} characters; inbox_read with id {id} pages it]"
    shown: dict[str, Any] = {"id": id, "text": text, "preview": text[:keep] + mark if is_cut else text}
    shown |= {"cause_id": _event(event.cause), "root_id": _event(root or event.root)}
    match event.kind:
        case "request":
            return Request(**shown, mode=event.label, actor=Actor(event.actor_id, event.actor_kind), answer_to=about)
        case "revision":
            return Revision(**shown, kind=event.label, message_id=about)
        case "undelivered":
            return Undelivered(**shown, message_id=about)
        case "notice":
            return Notice(**shown, session_id=f"s{event.session}", kind=event.label, ask_id=about)
        case "report" | "ask":
            shown |= {"artifacts": tuple(detail.get("artifacts", ())), "locator": id if is_cut else None}
            if event.kind == "ask":
                first = db.events[event.root]
                name = detail_of(first).get("sender", first.actor_id)
                shown |= {"requester": Actor(first.actor_id, first.actor_kind), "requester_name": name}
            kind = Ask if event.kind == "ask" else Report
            return kind(**shown, session_id=f"s{event.session}", state=event.label, repeat_count=repeats)
    is_recalled = revision and revision.label == "recall"
    return Message(
        **shown,
        sender=detail.get("sender", event.actor_id),
        actor=Actor(event.actor_id, event.actor_kind),
        conversation_id=f"c{event.conversation}",
        reply_to=_event(event.reply_to),
        attachments=() if is_recalled else tuple(starmap(Attachment, detail.get("attachments", ()))),
        channel=detail.get("channel"),
        thread_id=event.thread,
        mentions=tuple(detail.get("mentions", ())),
        hops=event.hops,
        revised=revision and revision.label,
    )


def messages_in(db: DatabaseState, conversation: int, thread: str | None = None) -> list[Any]:
    """A conversation's messages, or a thread's, oldest first and each as last revised."""
    said = [event for event in db.rows("events") if event.conversation == conversation and event.kind == "message"]
    said = [event for event in said if thread in (None, event.thread, f"e{event.id}")]
    said.sort(key=lambda event: (event.placed, event.id))
    return [item_of(db, event, revision=next(reversed(db.revisions(event.id)), None)) for event in said]


def lines_of(messages: list[Any]) -> list[ChannelLine]:
    return [
        ChannelLine(m.id, m.sender, clip(m.text, LINE_CHARS), len(m.text) > LINE_CHARS, m.thread_id, m.revised)
        for m in messages
    ]


def channels_of(db: DatabaseState, seat: Seat | None) -> list[ChannelInfo]:
    """The Channels and chats in which a scope may write; or, with None, all Channels."""
    shown = []
    for place in db.conversations.values():
        bots = [db.bots[row.bot] for row in db.bot_members if row.conversation == place.id]
        is_in = seat and (place.id, seat.bot) in db.bot_members and may_write(db, seat, place)
        if place.kind in ("channel", "chat") and (is_in if seat else place.kind == "channel"):
            humans = tuple(row.human for row in db.human_members if row.conversation == place.id)
            names = tuple(row.name for row in bots if not row.removed)
            shown.append(ChannelInfo(f"c{place.id}", place.title, names, humans, place.kind == "chat"))
    return shown


def inbox_of(db: DatabaseState, seat: Seat) -> list[InboxEntry]:
    rows = [row for row in db.rows("admissions") if row.state not in ("silent", *FINISHED)]
    rows = [row for row in rows if seat_for(db, row.bot, row.root) == seat]
    return [
        InboxEntry(
            id=f"e{event.id}",
            kind=event.kind,
            state=ATTENTION.get(row.state, row.state),
            root_id=f"e{row.root}",
            session_id=ids.public("s", event.session),
            repeat_count=row.repeats,
            size=len(event.text),
            at=event.at,
        )
        for row in rows
        for event in [db.events[row.event]]
    ]


def is_active(assignment: Any) -> bool:
    return bool(assignment.state != "stopped" and (assignment.state, assignment.conclusion) != ("idle", "report"))


def directory_of(db: DatabaseState, bot: int, scope: int | None, query: dict[str, Any]) -> list[AssignmentInfo]:
    rows = [
        row
        for row in db.rows("assignments")
        if row.bot == bot and scope in (None, row.scope) and (query["history"] or is_active(row))
    ]
    rows = [
        row for row in rows if query["liveness"] in (None, row.state) and query["continuity_key"] in (None, row.key)
    ]
    rows.sort(key=lambda row: (0, -row.id) if query["order"] == "created" else (-row.updated_at, row.id))
    return [info_of(db, row) for row in rows]


def info_of(db: DatabaseState, row: Any) -> AssignmentInfo:
    session = db.sessions[row.id]
    said = [event for event in db.events.values() if event.session == row.id and event.kind in ("report", "ask")]
    report: Any = said and item_of(db, said[-1])
    running = [each.running for each in db.subagents if each.session == row.id]
    return AssignmentInfo(
        session_id=f"s{row.id}",
        bot=db.bots[row.bot].name,
        purpose=db.events[session.purpose].text,
        continuity_key=row.key,
        liveness=row.state,
        ask_id=next((f"e{ask.id}" for ask in db.asks.values() if ask.session == row.id and ask.unsettled), None),
        root_id=f"e{row.root}",
        workspace=ids.public("g", session.workspace),
        model=session.model,
        dependencies=tuple(json.loads(session.dependencies or "[]")),
        activity=Activity(row.turns, len(running), sum(running), *tokens_of(db, "session", row.id)),
        last_run=row.started_at and LastRun(row.started_at, row.ended_at, row.outcome),
        latest_report=LatestReport(report.id, report.state, report.preview) if report else None,
        updated_at=row.updated_at,
    )


def tokens_of(db: DatabaseState, column: str, id: int) -> tuple[int, int]:
    rows = [row for row in db.tokens if getattr(row, column) == id]
    return sum(row.input for row in rows), sum(row.output for row in rows)


def grant_of(db: DatabaseState, row: Any) -> WorkspaceGrant:
    rights: dict[str, Any] = {
        name: bool(getattr(row, name)) for name in ("write", "shell", "network", "unconfined_shell")
    }
    rights["conversation"] = ids.public("c", row.conversation or None)
    return WorkspaceGrant(id=f"g{row.id}", bot=db.bots[row.bot].name, folder=Path(row.folder), **rights)


def _event(id: int | None) -> Any:
    return ids.public("e", id)


def detail_of(event: Any) -> Any:
    return json.loads(event.detail) if event.detail else {}
