"""Listings across all bots, a page at a time."""

from attrs import frozen

from ..errors import Refused
from ..kernel.kernel import Kernel
from ..machines.liveness import Liveness
from ..modules.assignments.directory import Directory
from ..modules.messaging.accounts import Accounts, Allowance, ServiceGrant
from ..modules.messaging.channels import Channels
from ..modules.messaging.posts import Posts
from ..modules.registry.conversations import Conversation, Conversations, Place
from ..modules.registry.grants import Grants
from ..modules.registry.memories import Memories
from ..modules.registry.scopes import Scopes
from ..modules.registry.sessions import Sessions
from ..tools.assignments import AssignmentInfo
from ..tools.base import checked_choice
from ..values import ids
from ..values.cursors import Page, page_size, paged, position
from ..values.items import Actor
from ..values.sessions import WorkspaceGrant
from ..values.text import clip

PAGE = 50
SHOWN_CHARS = 4000
"""A longer text is cut in a listing or a timeline. Tracing its own id gives it whole."""


@frozen(kw_only=True)
class OpenAsk:
    """An ask that can be answered now, with the purpose of its Assignment.

    `requester` wrote the message that began the work. `conversation` is the title of the one whose business it is,
    unless the application began it.
    """

    id: str
    bot: str
    session_id: str
    root_id: str
    requester: Actor
    requester_name: str
    conversation: str | None
    at: float
    purpose: str
    text: str


@frozen
class AttachedMemory:
    """A bot, and the folder of its Memory."""

    bot: str
    folder: str


@frozen
class Reach:
    """All by which the bots reach beyond the profile. `titles` has that of each conversation that a grant names."""

    workspaces: tuple[WorkspaceGrant, ...]
    services: tuple[ServiceGrant, ...]
    allowed: tuple[Allowance, ...]
    memories: tuple[AttachedMemory, ...]
    titles: dict[str, str]


@frozen
class ConversationInfo:
    """A conversation in a listing. `bot` and `human` are set for a DM."""

    id: str
    kind: str
    title: str
    bot: str | None
    human: str | None
    at: float | None
    preview: str


@frozen(kw_only=True)
class ChatLine:
    """A message as a conversation shows it."""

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
    limit, listing = page_size(limit), ("all assignments", bot, history, liveness)
    state = None if liveness is None else checked_choice("liveness", liveness, Liveness)
    bots = kernel.bots.ids(removed_too=True) if bot is None else [kernel.bots.named(bot).id]
    start = position(cursor, listing, (float("inf"), 0))
    rows = kernel[Directory].latest(bots, state, history or state is not None, start, limit + 1)
    return paged(rows, limit, listing, lambda row: (row.updated_at, row.id), kernel[Directory].info)


def asks(kernel: Kernel, *, bot: str | None = None, limit: int = PAGE, cursor: str | None = None) -> Page[OpenAsk]:
    """The asks that can be answered now, oldest first and whole."""
    limit, listing = page_size(limit), ("asks", bot)
    whose, after = None if bot is None else kernel.bots.named(bot).id, position(cursor, listing, (0, 0))[1]
    found = [ids.number_in(ask.id) for ask in kernel[Directory].open_asks(whose, limit + 1, after)]

    def shown(id: int) -> OpenAsk:
        event = kernel.events[id]
        root = kernel.events[event.root]
        home = kernel[Conversations].records.get(kernel[Scopes].home(root.id))
        return OpenAsk(
            id=f"{ids.EVENT}{id}",
            bot=kernel.bots[event.bot or 0].name,
            session_id=f"{ids.SESSION}{event.session}",
            root_id=f"{ids.EVENT}{event.root}",
            requester=root.actor,
            requester_name=root.sender,
            conversation=title_of(kernel, home) if home else None,
            at=event.at,
            purpose=purpose_of(kernel, event.session or 0),
            text=event.text,
        )

    return paged(found, limit, listing, lambda id: (0, id), shown)


def purpose_of(kernel: Kernel, session: int) -> str:
    return clip(kernel.events[kernel[Sessions][session].purpose or 0].text, 200)


def grants(kernel: Kernel) -> Reach:
    bots, accounts = [kernel.bots.named(name) for name in kernel.bots.names()], kernel[Accounts]
    workspaces = tuple(grant for bot in bots for grant in kernel[Grants].in_force(bot.id))
    homes = {grant.conversation for grant in workspaces if grant.conversation}
    places = {id: kernel[Conversations].records.get(ids.number_in(id)) for id in homes}
    return Reach(
        workspaces,
        tuple(accounts.grants()),
        tuple(accounts.allowances()),
        tuple(
            AttachedMemory(bot.name, str(found.folder)) for bot in bots if (found := kernel[Memories].of_bot(bot.id))
        ),
        {id: title_of(kernel, place) if place else id for id, place in places.items()},
    )


def conversations(kernel: Kernel, *, limit: int = PAGE, cursor: str | None = None) -> Page[ConversationInfo]:
    """The one with the latest message first."""
    limit, listing = page_size(limit), "conversations"
    rows = kernel[Conversations].by_latest_message(position(cursor, listing, (0, 2**62))[1], limit + 1)
    return paged(rows, limit, listing, lambda row: (0, row[1]), lambda row: conversation(kernel, row[0]))


def conversation(kernel: Kernel, id: int) -> ConversationInfo:
    if (place := kernel[Conversations].records.get(id)) is None:
        raise Refused("not-found", "There is no such conversation. List them to find its id.")
    last, is_dm = kernel[Posts].last_in(place), place.kind == Place.DM
    return ConversationInfo(
        f"{ids.CONVERSATION}{id}",
        place.kind,
        title_of(kernel, place),
        kernel.bots[place.owner].name if is_dm else None,
        place.name if is_dm else None,
        last.at if last else None,
        clip((kernel.events.latest_revision(last.id) or last).text, 120) if last else "",
    )


def title_of(kernel: Kernel, place: Conversation) -> str:
    if place.kind in (Place.DM, Place.PEERS):
        other = place.name if place.kind == Place.DM else kernel.bots[int(place.name)].name
        return f"{kernel.bots[place.owner].name} and {other}"
    return f"#{place.title}" if place.kind == Place.CHANNEL else place.title


def messages(kernel: Kernel, id: int, *, limit: int = PAGE, cursor: str | None = None) -> Page[ChatLine]:
    """A conversation's latest messages, oldest first. The cursor leads back in time."""
    page = kernel[Channels].read(id, None, limit, cursor)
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
