"""The Bot Runtime's commands: each turns a wake or an engine event into a trigger."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...engines.protocol import (
    Delivery,
    EngineEvent,
    Outcome,
    Role,
    RunEnded,
    StepStarted,
    ToolCall,
    TurnEnded,
    TurnStarted,
)
from ...kernel.bots import Bot
from ...kernel.kernel import Kernel
from ...kernel.module import MAX_STORY_ROWS, Invariant, Module
from ...kernel.retention import PrunePlan
from ...machines.orchestrator import CALL, CONVERGE, CRASH, END_STEP, FAIL, FINISH, START_STEP, START_TURN, TurnRef
from ...tools import Tool
from ...values import ids
from ...values.text import clip, well_formed
from ..inbox.inbox import Inbox
from ..registry.memories import Memories
from ..registry.sessions import Session, Sessions
from ..registry.snapshots import Snapshots
from .caller import OrchestratorCaller
from .orchestrator import Orchestrator

_BUSY = "CREATE INDEX orchestrators_busy ON orchestrators (busy) WHERE busy;"
SCHEMA = f"""
CREATE TABLE orchestrators (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER, session INTEGER,
    expired INTEGER NOT NULL, turn INTEGER, step INTEGER, recovery INTEGER NOT NULL, holds TEXT NOT NULL,
    chars INTEGER NOT NULL, busy INTEGER NOT NULL DEFAULT 0
) STRICT;
{_BUSY}
"""
MIGRATIONS = (
    f"""
ALTER TABLE orchestrators ADD COLUMN busy INTEGER NOT NULL DEFAULT 0;
UPDATE orchestrators SET busy = state NOT IN ('idle', 'retired');
{_BUSY}
""",
)

_ENDINGS = {Outcome.COMPLETED: FINISH, Outcome.ERROR: FAIL, Outcome.INTERRUPTED: CRASH}


def _in_no_open_turn(module: "Orchestrators") -> Iterator[str]:
    rows = module.store.all("SELECT holds FROM orchestrators WHERE state IN ('starting', 'in-step', 'between-steps')")
    return (f"i{id}" for id in module.inbox.in_turns() - {int(id) for (holds,) in rows for id in holds.split()})


# fmt: off
INVARIANTS = (
    Invariant("holds items with no turn open",
              "SELECT 'b' || id FROM orchestrators WHERE holds <> '' AND state IN ('idle', 'aborting', 'retired')", 4),
    Invariant("is not counted as its state says",
              "SELECT 'b' || id FROM orchestrators WHERE busy = (state IN ('idle', 'retired'))", 4),
    Invariant("is in a turn that is not open", _in_no_open_turn, 5),
)
# fmt: on


class Orchestrators(Module):
    """The table of Orchestrators, one for each bot."""

    rows = (Orchestrator,)
    schema = SCHEMA
    migrations = MIGRATIONS
    invariants = INVARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.orchestrators = self.table(Orchestrator)
        self.inbox = kernel[Inbox]
        self.sessions = kernel[Sessions]
        self.snapshots = kernel[Snapshots]
        self.memories = kernel[Memories]
        self.steers: dict[int, Delivery] = {}
        """Where the action at a step boundary leaves its delivery, for `boundary` to return."""

    # From Humans

    def abort_turn(self, actor: str, bot: str) -> None:
        self.orchestrators[self.bots.named(bot).id].fire("abort")
        self.audit(actor, "abort_turn", bot)

    def renew_orchestrator(self, actor: str, bot: str) -> None:
        self.orchestrators[self.bots.named(bot).id].fire("renew")
        self.audit(actor, "renew_orchestrator", bot)

    # From engines

    def ensure_running(self, session: Session, turn_id: str) -> None:
        self.orchestrators[session.bot].fire(CALL, TurnRef(turn_id))

    def call(self, session: Session, call: ToolCall, tool: Tool[Any]) -> object:
        self.ensure_running(session, call.turn_id)
        return self.caller(session, tool).call(self.snapshots.handler(session, call))

    def caller(self, session: Session, tool: Tool[Any]) -> OrchestratorCaller:
        return OrchestratorCaller(self.orchestrators[session.bot], session, tool)

    def boundary(self, session: Session, turn_id: str) -> Delivery | None:
        """What its next step is given, if anything."""
        self.orchestrators[session.bot].fire(END_STEP, TurnRef(turn_id))
        return self.steers.pop(session.bot, None)

    def feed(self, session: Session, event: EngineEvent) -> None:
        orchestrator = self.orchestrators[session.bot]
        if isinstance(event, TurnStarted):
            orchestrator.fire(START_TURN, TurnRef(event.delivery_ids[-1]))
        elif isinstance(event, TurnEnded):
            reason = event.text and well_formed(clip(event.text, 500))
            orchestrator.fire(_ENDINGS[event.outcome], TurnRef(event.turn_id, reason, event.code))
        elif isinstance(event, RunEnded):
            orchestrator.fire(CRASH, TurnRef(event.delivery_id))
        elif isinstance(event, StepStarted):
            orchestrator.fire(START_STEP, TurnRef(event.delivery_ids[-1]))

    def refused(self, session: Session, delivery_id: str, reason: str) -> None:
        self.orchestrators[session.bot].fire(FAIL, TurnRef(delivery_id, reason))

    def reconcile(self, session: Session, turn_ids: Iterable[str]) -> None:
        """End the turn of a Session that is at rest. What the engine accepted is history; a recovery turn follows."""
        for turn_id in turn_ids:
            self.orchestrators[session.bot].fire(CRASH, TurnRef(turn_id))
            self.cancelled(session, turn_id)

    def cancelled(self, session: Session, turn_id: str | None) -> None:
        self.orchestrators[session.bot].fire(CONVERGE, TurnRef(turn_id or ""))

    def root_of(self, session: Session) -> int | None:
        return self.orchestrators[session.bot].root

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """Each Orchestrator Session that has a turn open, with that turn's id."""
        return {f"{ids.SESSION}{row.session}": (row.turn_id,) for row in self._busy()}

    def current_sessions(self) -> set[str]:
        """The Sessions that have not been replaced or retired."""
        rows = self.store.all("SELECT session FROM orchestrators WHERE state <> 'retired'")
        return {f"{ids.SESSION}{session}" for (session,) in rows}

    # As a module

    def on_seal(self) -> None:
        """Wake the bots for which something has come due. So events that share a commit share a turn."""
        dirty, self.inbox.dirty = self.inbox.dirty, {}
        for bot in dirty:
            if orchestrator := self.orchestrators.get(bot):
                orchestrator.fire("wake")

    def is_running(self) -> bool:
        return bool(self.store.all("SELECT 1 FROM orchestrators WHERE busy LIMIT 1"))

    def bot_added(self, bot: int) -> None:
        self.orchestrators.insert(Orchestrator(id=bot, bot=bot))

    def bot_changed(self, actor: str, bot: Bot) -> None:
        self.renew_orchestrator(actor, bot.name)

    def bot_removed(self, actor: str, bot: Bot) -> None:
        self.orchestrators[bot.id].fire("retire")

    def story_of(self, id: str) -> tuple[str, str, list[int]] | None:
        session = self.sessions.records.get(ids.number(ids.SESSION, id))
        bot = session.bot if session and session.role == Role.ORCHESTRATOR else ids.number(ids.BOT, id)
        if self.orchestrators.get(bot) is None:
            return None
        text = f"The latest work of {self.bots[bot].name}"
        return Role.ORCHESTRATOR, text, self.inbox.latest_roots(bot, MAX_STORY_ROWS)

    def plan_prune(self, plan: PrunePlan) -> None:
        plan.wanted.update(self.events[item.event].chain for row in self._busy() for item in row.admissions())

    def last_id(self) -> int:
        return self.store.value("SELECT max(max(coalesce(turn, 0), coalesce(step, 0))) FROM orchestrators") or 0

    def _busy(self) -> list[Orchestrator]:
        return self.orchestrators.find(
            "SELECT id FROM orchestrators INDEXED BY orchestrators_busy WHERE busy ORDER BY id"
        )
