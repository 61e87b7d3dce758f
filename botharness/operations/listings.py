"""Listings across all bots, a page at a time."""

import heapq

from attrs import frozen

from ..errors import Refused
from ..kernel.events import SourceEvent
from ..kernel.kernel import Kernel
from ..machines.liveness import Liveness
from ..modules.assignments.directory import shelves
from ..modules.messaging.accounts import Allowance, ServiceGrant
from ..modules.messaging.conversations import Conversation, Place
from ..tools.assignments import AssignmentInfo
from ..tools.base import checked_choice
from ..values import ids
from ..values.cursors import Page, page_size, paged, position
from ..values.sessions import WorkspaceGrant
from ..values.text import clip

PAGE = 50
SHOWN_CHARS = 4000
"""A longer text is cut in a listing or a timeline. Tracing its own id gives it whole."""


@frozen(kw_only=True)
class OpenAsk:
    id: str
    bot: str
    session_id: str
    root_id: str
    at: float
    purpose: str
    text: str


@frozen
class AttachedMemory:
    bot: str
    folder: str


@frozen
class Grants:
    """All by which the bots reach beyond the profile."""

    workspaces: tuple[WorkspaceGrant, ...]
    services: tuple[ServiceGrant, ...]
    allowed: tuple[Allowance, ...]
    memories: tuple[AttachedMemory, ...]


@frozen
class ConversationInfo:
    """`bot` and `human` are set for a DM."""

    id: str
    kind: str
    title: str
    bot: str | None
    human: str | None
    at: float | None
    preview: str


@frozen(kw_only=True)
class ChatLine:
    id: str
    at: float
    sender: str
    actor_kind: str
    text: str
    revised: str | None
    attachments: tuple[str, ...]


def assignments(
    kernel: Kernel,
    *,
    bot: str | None = None,
    history: bool = False,
    liveness: str | None = None,
    limit: int = PAGE,
    cursor: str | None = None,
) -> Page[AssignmentInfo]:
    """The latest updated first. With `history` or a `liveness`, the finished and the stopped are included."""
    store, limit, listing = kernel.store, page_size(limit), ("all assignments", bot, history, liveness)
    state = None if liveness is None else checked_choice("liveness", liveness, Liveness)
    bots = [id for (id,) in store.all("SELECT id FROM bots")] if bot is None else [kernel.bots.named(bot).id]
    start = position(cursor, listing, (float("inf"), 0))
    sql = (
        "SELECT -updated_at, id FROM assignments WHERE bot = ?1 AND active = ?2 AND state = ?3"
        " AND updated_at <= ?4 AND (updated_at < ?4 OR id > ?5) ORDER BY updated_at DESC, id LIMIT ?6"
    )
    covered = shelves(state, history=history or state is not None)
    found = (row for id in bots for shelf in covered for row in store.all(sql, (id, *shelf, *start, limit + 1)))
    rows = [kernel.assignments.rows[id] for _, id in heapq.nsmallest(limit + 1, found)]
    return paged(rows, limit, listing, lambda row: (row.updated_at, row.id), kernel.directory.info)


def asks(kernel: Kernel, *, bot: str | None = None, limit: int = PAGE, cursor: str | None = None) -> Page[OpenAsk]:
    """The asks that can be answered now, oldest first and whole."""
    limit, listing = page_size(limit), ("asks", bot)
    rows = kernel.store.all(
        "SELECT id FROM asks INDEXED BY asks_open WHERE state = 'open' AND (?1 IS NULL OR bot = ?1) AND id > ?2"
        " ORDER BY id LIMIT ?3",
        (None if bot is None else kernel.bots.named(bot).id, position(cursor, listing, (0, 0))[1], limit + 1),
    )

    def shown(id: int) -> OpenAsk:
        event = kernel.events[id]
        return OpenAsk(
            id=f"{ids.EVENT}{id}",
            bot=kernel.bots[event.bot or 0].name,
            session_id=f"{ids.SESSION}{event.session}",
            root_id=f"{ids.EVENT}{event.root}",
            at=event.at,
            purpose=purpose_of(kernel, event.session or 0),
            text=event.text,
        )

    return paged([id for (id,) in rows], limit, listing, lambda id: (0, id), shown)


def purpose_of(kernel: Kernel, session: int) -> str:
    return clip(kernel.events[kernel.sessions[session].purpose or 0].text, 200)


def grants(kernel: Kernel) -> Grants:
    bots, accounts = [kernel.bots.named(name) for name in kernel.bots.names()], kernel.messaging.accounts
    return Grants(
        tuple(grant for bot in bots for grant in kernel.grants.in_force(bot.id)),
        tuple(accounts.grants()),
        tuple(accounts.allowances()),
        tuple(AttachedMemory(bot.name, str(found.folder)) for bot in bots if (found := kernel.memories.of_bot(bot.id))),
    )


def conversations(kernel: Kernel, *, limit: int = PAGE, cursor: str | None = None) -> Page[ConversationInfo]:
    """The one with the latest message first."""
    limit, listing = page_size(limit), "conversations"
    rows = kernel.store.all(
        "WITH latest AS MATERIALIZED (SELECT id, coalesce((SELECT id FROM events WHERE kind = 'message'"
        " AND conversation = conversations.id ORDER BY placed DESC, id DESC LIMIT 1), id) AS last FROM conversations)"
        " SELECT id, last FROM latest WHERE last < ? ORDER BY last DESC LIMIT ?",
        (position(cursor, listing, (0, 2**62))[1], limit + 1),
    )
    return paged(rows, limit, listing, lambda row: (0, row[1]), lambda row: conversation(kernel, row[0]))


def conversation(kernel: Kernel, id: int) -> ConversationInfo:
    if not kernel.store.value("SELECT 1 FROM conversations WHERE id = ?", (id,)):
        raise Refused("not-found", "There is no such conversation. List them to find its id.")
    place = kernel.messaging.conversations[id]
    last, is_dm = kernel.messaging.posts.last_in(place), place.kind == Place.DM
    return ConversationInfo(
        f"{ids.CONVERSATION}{id}",
        place.kind,
        title_of(kernel, place),
        kernel.bots[place.scope].name if is_dm else None,
        place.name if is_dm else None,
        last.at if last else None,
        clip((kernel.events.latest_revision(last.id) or last).text, 120) if last else "",
    )


def title_of(kernel: Kernel, place: Conversation) -> str:
    if place.kind in (Place.DM, Place.PEERS):
        other = place.name if place.kind == Place.DM else kernel.bots[int(place.name)].name
        return f"{kernel.bots[place.scope].name} and {other}"
    return f"#{place.title}" if place.kind == Place.CHANNEL else place.title


def messages(kernel: Kernel, id: int, *, limit: int = PAGE, cursor: str | None = None) -> Page[ChatLine]:
    """A conversation's latest messages, oldest first. The cursor leads back in time."""
    page = kernel.messaging.channels.read(id, None, limit, cursor)
    lines = (
        ChatLine(
            id=message.id,
            at=kernel.events[ids.number(ids.EVENT, message.id)].at,
            sender=message.sender,
            actor_kind=message.actor.kind,
            text=clip(message.text, SHOWN_CHARS),
            revised=message.revised,
            attachments=tuple(file.name for file in message.attachments),
        )
        for message in page.items
    )
    return Page(tuple(lines), page.cursor)


def sender_of(event: SourceEvent) -> str:
    return str(event.details.get("sender", event.actor_id))
