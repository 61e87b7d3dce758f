"""What a profile is doing now. Each query reads an index of unfinished work, so history does not slow it."""

from collections import defaultdict
from pathlib import Path

from attrs import frozen

from ..kernel.bots import Bot, Scoping
from ..kernel.kernel import Kernel
from ..machines.orchestrator import IDLE, QUEUED
from ..modules.assignments.directory import Directory
from ..modules.assignments.runtime import Assignments
from ..modules.inbox.admission import WAITS
from ..modules.inbox.inbox import Inbox
from ..modules.messaging.outbox import Outbox
from ..modules.orchestrator.orchestrator import Orchestrator
from ..modules.orchestrator.runtime import Orchestrators
from ..values import ids
from .access import is_leased


@frozen
class Waiting:
    """A number of items in a Bot Inbox, which all wait for the same thing."""

    lane: str
    count: int
    why: str


@frozen(kw_only=True)
class BotStatus:
    """What one bot is doing.

    `orchestrator`, `session_id` and `root_id` are the state, the Session and the work of its oldest open turn. With no
    turn open it is `queued` or `idle`, and only a shared bot has a Session to name.
    `assignments` counts the unfinished ones.
    """

    name: str
    scope: str
    open_turns: int
    queued_turns: int
    orchestrator: str
    session_id: str | None
    root_id: str | None
    assignments: dict[str, int]
    inbox: tuple[Waiting, ...]
    open_asks: int


@frozen(kw_only=True)
class Status:
    """What a profile is doing. It is `running` if a Host has it open. `unsent` counts what waits for providers."""

    profile: str
    running: bool
    paused: bool
    slots_held: int
    assignment_limit: int
    open_asks: int
    repairs: int
    unsent: int
    bots: tuple[BotStatus, ...]


def status(kernel: Kernel, folder: Path) -> Status:
    inboxes: dict[int, list[Waiting]] = defaultdict(list)
    for bot, lane, count in kernel[Inbox].count_lanes():
        inboxes[bot].append(Waiting(lane, count, WAITS[lane]))
    asks = kernel[Directory].count_open_asks()
    runtime = kernel[Orchestrators]
    queued = runtime.count_queued()
    turns: dict[int, list[Orchestrator]] = defaultdict(list)
    for row in runtime.busy():
        turns[row.bot].append(row)

    def of_bot(bot: Bot) -> BotStatus:
        oldest = min(turns[bot.id], key=lambda row: row.turn or 0, default=None)
        named = oldest or (runtime.of_scope(bot.id, 0) if bot.scoping == Scoping.SHARED else None)
        return BotStatus(
            name=bot.name,
            scope=bot.scoping,
            open_turns=len(turns[bot.id]),
            queued_turns=queued.get(bot.id, 0),
            orchestrator=oldest.state if oldest else QUEUED if bot.id in queued else IDLE,
            session_id=ids.public(ids.SESSION, named.session) if named else None,
            root_id=ids.public(ids.EVENT, oldest.root) if oldest else None,
            assignments=kernel[Directory].count_active(bot.id),
            inbox=tuple(inboxes[bot.id]),
            open_asks=asks.get(bot.id, 0),
        )

    held, limit = kernel[Assignments].slots()
    return Status(
        profile=str(folder),
        running=is_leased(folder),
        paused=kernel.is_paused(),
        slots_held=held,
        assignment_limit=limit,
        open_asks=sum(asks.values()),
        repairs=len(kernel.repairs()),
        unsent=kernel[Outbox].count_queued(),
        bots=tuple(of_bot(kernel.bots.named(name)) for name in kernel.bots.names()),
    )
