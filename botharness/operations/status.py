"""What a profile is doing now. Each query reads an index of unfinished work, so history does not slow it."""

from collections import defaultdict
from pathlib import Path

from attrs import frozen

from ..kernel.kernel import Kernel
from ..machines.orchestrator import IDLE
from ..modules.assignments.directory import Directory
from ..modules.assignments.runtime import Assignments
from ..modules.inbox.admission import WAITS
from ..modules.inbox.inbox import Inbox
from ..modules.messaging.outbox import Outbox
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

    `root_id` is the work that its Orchestrator's open turn is for. `assignments` counts the unfinished ones.
    """

    name: str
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
    bots = [
        BotStatus(
            name=kernel.bots[row.bot].name,
            orchestrator=row.state,
            session_id=ids.public(ids.SESSION, row.session),
            root_id=None if row.state == IDLE else ids.public(ids.EVENT, row.root),
            assignments=kernel[Directory].count_active(row.bot),
            inbox=tuple(inboxes[row.bot]),
            open_asks=asks.get(row.bot, 0),
        )
        for row in kernel[Orchestrators].orchestrators.each(kernel.bots.named(name).id for name in kernel.bots.names())
    ]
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
        bots=tuple(bots),
    )
