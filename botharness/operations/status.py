"""What a profile is doing now. Each query reads an index of unfinished work, so history does not slow it."""

from collections import defaultdict
from pathlib import Path

from attrs import frozen

from ..kernel.kernel import Kernel
from ..machines.orchestrator import IDLE
from ..modules.inbox.admission import Lane
from ..values import ids
from .access import is_leased

WAITS: dict[str, str] = {
    Lane.TURN: "due for the next turn",
    Lane.STEP: "due for the next step",
    Lane.RECOVERY: "due for a recovery turn",
    Lane.DIGEST: "waiting for a digest",
    Lane.HELD: "waiting for its Assignment to come to rest",
    Lane.BACKOFF: "waiting to be tried again",
    Lane.SILENT: "said in a Channel, where it wakes nobody",
    Lane.UNWOKEN: "in the Inbox, and set not to wake it",
    Lane.DEFERRED: "deferred to the next wake",
    Lane.CAPACITY: "waiting for a free slot",
    Lane.IN_TURN: "in the current turn",
    Lane.REPAIR: "failed, and waiting for a Human",
    Lane.HALTED: "stopped by a loop limit, and waiting for a Human",
}


@frozen
class Waiting:
    """`count` items of a Bot Inbox, which all wait for the same thing."""

    lane: str
    count: int
    why: str


@frozen(kw_only=True)
class BotStatus:
    """`root_id` is the work that its Orchestrator's open turn is for. `assignments` counts the unfinished ones."""

    name: str
    orchestrator: str
    session_id: str | None
    root_id: str | None
    assignments: dict[str, int]
    inbox: tuple[Waiting, ...]
    open_asks: int


@frozen(kw_only=True)
class Status:
    """`running` says that a Host has the profile open. `unsent` counts the messages queued for providers."""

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
    store = kernel.store
    inboxes: dict[int, list[Waiting]] = defaultdict(list)
    for bot, lane, count in store.all("SELECT bot, lane, count() FROM admissions WHERE lane IS NOT NULL GROUP BY 1, 2"):
        inboxes[bot].append(Waiting(lane, count, WAITS[lane]))
    asks = dict(store.all("SELECT bot, count() FROM asks WHERE state = 'open' GROUP BY bot"))
    active = "SELECT state, count() FROM assignments WHERE bot = ? AND active = 1 GROUP BY state"
    bots = [
        BotStatus(
            name=name,
            orchestrator=state,
            session_id=ids.public(ids.SESSION, session),
            root_id=None if state == IDLE else ids.public(ids.EVENT, root),
            assignments=dict(store.all(active, (bot,))),
            inbox=tuple(inboxes[bot]),
            open_asks=asks.get(bot, 0),
        )
        for bot, name, state, session, root in store.all(
            "SELECT id, name, state, session, root FROM bots JOIN orchestrators USING (id)"
            " WHERE NOT removed ORDER BY name"
        )
    ]
    held, limit = kernel.assignments.slots()
    return Status(
        profile=str(folder),
        running=is_leased(folder),
        paused=bool(store.setting("paused")),
        slots_held=held,
        assignment_limit=limit,
        open_asks=sum(asks.values()),
        repairs=len(kernel.repairs.open()),
        unsent=store.value("SELECT count() FROM outbox WHERE queued"),
        bots=tuple(bots),
    )
