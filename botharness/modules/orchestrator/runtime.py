"""The Bot Runtime's commands: each turns a wake or an engine event into a trigger."""

from collections.abc import Iterable, Iterator
from functools import partial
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
from ..inbox.admission import Admission
from ..inbox.inbox import Inbox
from ..registry.cross_posts import CrossPosts
from ..registry.memories import Memories
from ..registry.scopes import Scopes
from ..registry.sessions import Session, Sessions
from ..registry.snapshots import Snapshots
from ..registry.witnesses import Witnesses
from .caller import OrchestratorCaller
from .orchestrator import Orchestrator

MAX_TURNS, HIGHEST_MAX_TURNS = 256, 100_000

_ADDED = (
    "busy INTEGER NOT NULL DEFAULT 0",
    "scope INTEGER NOT NULL DEFAULT 0",
    "place INTEGER",
    "caught_up INTEGER NOT NULL DEFAULT 0",
    "renewed INTEGER NOT NULL DEFAULT 0",
)
_INDEXES = """
CREATE UNIQUE INDEX orchestrators_by_scope ON orchestrators (bot, scope);
CREATE INDEX orchestrators_busy ON orchestrators (busy) WHERE busy;
CREATE INDEX orchestrators_queued ON orchestrators (place) WHERE place IS NOT NULL;
CREATE INDEX orchestrators_queued_by_bot ON orchestrators (bot, place) WHERE place IS NOT NULL;
"""
SCHEMA = f"""
CREATE TABLE orchestrators (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER, session INTEGER,
    expired INTEGER NOT NULL, turn INTEGER, step INTEGER, recovery INTEGER NOT NULL, holds TEXT NOT NULL,
    chars INTEGER NOT NULL, {", ".join(_ADDED)}
) STRICT;
{_INDEXES}"""
MIGRATIONS = (
    "".join(f"ALTER TABLE orchestrators ADD COLUMN {column};" for column in _ADDED)
    + f"UPDATE orchestrators SET busy = state NOT IN ('idle', 'retired'); {_INDEXES}",
)

_HEAD = "SELECT id FROM orchestrators WHERE place IS NOT NULL ORDER BY place LIMIT 1"
_ENDINGS = {Outcome.COMPLETED: FINISH, Outcome.ERROR: FAIL, Outcome.INTERRUPTED: CRASH}


def _in_no_open_turn(module: "Orchestrators") -> Iterator[str]:
    rows = module.store.all("SELECT holds FROM orchestrators WHERE state IN ('starting', 'in-step', 'between-steps')")
    return (f"i{id}" for id in module.inbox.in_turns() - {int(id) for (holds,) in rows for id in holds.split()})


# fmt: off
INVARIANTS = (
    Invariant("holds items with no turn open",
              "SELECT 'b' || id FROM orchestrators WHERE holds <> '' "
              " AND state IN ('idle', 'queued', 'aborting', 'retired')", 4),
    Invariant("is not counted as its state says",
              "SELECT 'b' || id FROM orchestrators WHERE busy = (state IN ('idle', 'queued', 'retired'))"
              " OR (place IS NULL) = (state = 'queued')", 4),
    Invariant("is in a turn that is not open", _in_no_open_turn, 5),
)
# fmt: on


class Orchestrators(Module):
    """The table of Orchestrators, one for each scope that has had a turn."""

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
        self.cross_posts = kernel[CrossPosts]
        self.witnesses = kernel[Witnesses]
        self.max_turns = MAX_TURNS
        """How many turns may be open at once."""
        self.steers: dict[int, Delivery] = {}
        """Where the action at a step boundary leaves its delivery, for `boundary` to return."""

    # From Humans

    def abort_turn(self, actor: str, bot: str, home: int | None = None) -> None:
        """Abort the open turn of each scope of a bot, or only of the one that has this conversation."""
        id = self.bots.named(bot).id
        scope = None if home is None or self.inbox.scopes.is_shared(id) else home
        for orchestrator in self.busy():
            if orchestrator.bot == id and scope in (None, orchestrator.scope):
                orchestrator.fire("abort")
        self.audit(actor, "abort_turn", bot)

    def renew_orchestrator(self, actor: str, bot: str) -> None:
        self.orchestrators[self.bots.named(bot).id].fire("renew")
        self.audit(actor, "renew_orchestrator", bot)

    # From engines

    def ensure_running(self, session: Session, turn_id: str) -> None:
        self.of_session(session).fire(CALL, TurnRef(turn_id))

    def call(self, session: Session, call: ToolCall, tool: Tool[Any]) -> object:
        self.ensure_running(session, call.turn_id)
        return self.caller(session, tool).call(self.snapshots.handler(session, call))

    def caller(self, session: Session, tool: Tool[Any]) -> OrchestratorCaller:
        return OrchestratorCaller(self.of_session(session), session, tool)

    def boundary(self, session: Session, turn_id: str) -> Delivery | None:
        """What its next step is given, if anything."""
        self.of_session(session).fire(END_STEP, TurnRef(turn_id))
        return self.steers.pop(session.orchestrator or 0, None)

    def feed(self, session: Session, event: EngineEvent) -> None:
        orchestrator = self.of_session(session)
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
        self.of_session(session).fire(FAIL, TurnRef(delivery_id, reason))

    def reconcile(self, session: Session, turn_ids: Iterable[str]) -> None:
        """End the turn of a Session that is at rest. What the engine accepted is history; a recovery turn follows."""
        for turn_id in turn_ids:
            self.of_session(session).fire(CRASH, TurnRef(turn_id))
            self.cancelled(session, turn_id)

    def cancelled(self, session: Session, turn_id: str | None) -> None:
        self.of_session(session).fire(CONVERGE, TurnRef(turn_id or ""))

    def of_session(self, session: Session) -> Orchestrator:
        return self.orchestrators[session.orchestrator or 0]

    def of_scope(self, bot: int, scope: int) -> Orchestrator | None:
        sql = "SELECT id FROM orchestrators WHERE bot = ? AND scope = ?"
        return self.orchestrators.get(self.store.value(sql, (bot, scope)) if scope else bot)

    def root_of(self, session: Session) -> int | None:
        return self.of_session(session).root

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """Each Orchestrator Session that has a turn open, with that turn's id."""
        return {f"{ids.SESSION}{row.session}": (row.turn_id,) for row in self.busy()}

    def current_sessions(self) -> set[str]:
        """The Sessions that have not been replaced or retired."""
        rows = self.store.all(
            "SELECT o.session FROM orchestrators o JOIN orchestrators first ON first.id = o.bot"
            " WHERE o.state <> 'retired' AND (o.busy OR NOT o.expired AND o.session > first.renewed)"
        )
        return {f"{ids.SESSION}{session}" for (session,) in rows}

    # As a module

    def on_seal(self) -> None:
        """Start what is queued, and wake the scopes for which something has come due.

        So events that share a commit share a turn. A turn that ends leaves its scope `dirty`.
        """
        dirty, self.inbox.dirty = self.inbox.dirty, {}
        if dirty:
            self._dequeue()
        for bot, scope in dirty:
            if orchestrator := self.of_scope(bot, scope) or self._add(bot, scope):
                orchestrator.fire("wake")

    def wake_all(self) -> None:
        for head in self.orchestrators.find(_HEAD):
            head.look_again()

    def is_running(self) -> bool:
        return bool(self.store.all("SELECT 1 FROM orchestrators WHERE busy LIMIT 1"))

    def is_due(self) -> bool:
        return bool(self.store.all(_HEAD))

    def bot_added(self, bot: int) -> None:
        self.orchestrators.insert(Orchestrator(id=bot, bot=bot))

    def bot_changed(self, actor: str, bot: Bot) -> None:
        self.renew_orchestrator(actor, bot.name)

    def bot_rescoped(self, bot: int) -> None:
        """Start each scope with no history, and show none the calls that a shared turn made for another."""
        for orchestrator in self.busy():
            if orchestrator.bot == bot:
                orchestrator.fire("restart")
        self.orchestrators[bot].fire("renew")
        scopes = self.inbox.scopes
        for item in self.inbox.unfinished(bot):
            if item.has_calls and not scopes.is_shared(bot):
                self.kernel.ledger.narrow(item.id, partial(_is_in, scopes, item))

    def bot_removed(self, actor: str, bot: Bot) -> None:
        sql = "SELECT id FROM orchestrators WHERE bot = ? ORDER BY scope DESC"
        for orchestrator in self.orchestrators.find(sql, (bot.id,)):
            orchestrator.fire("retire")

    def story_of(self, id: str) -> tuple[str, str, list[int]] | None:
        session = self.sessions.records.get(ids.number(ids.SESSION, id))
        row = self.orchestrators.get(session.orchestrator if session else ids.number(ids.BOT, id))
        if row is None:
            return None
        scope = row.scope if session or row.scope else None  # The bot's own id stands for all its scopes.
        text = f"The latest work of {self.bots[row.bot].name}"
        return Role.ORCHESTRATOR, text, self.inbox.latest_roots(row.bot, scope, MAX_STORY_ROWS)

    def plan_prune(self, plan: PrunePlan) -> None:
        plan.wanted.update(self.events[item.event].chain for row in self.busy() for item in row.admissions())

    def last_id(self) -> int:
        return self.store.value("SELECT max(max(coalesce(turn, 0), coalesce(step, 0))) FROM orchestrators") or 0

    def busy(self) -> list[Orchestrator]:
        """Those that have a turn open."""
        sql = "SELECT id FROM orchestrators INDEXED BY orchestrators_busy WHERE busy ORDER BY id"
        return self.orchestrators.find(sql)

    def count_queued(self) -> dict[int, int]:
        """By bot."""
        return dict(self.store.all("SELECT bot, count() FROM orchestrators WHERE place IS NOT NULL GROUP BY bot"))

    def _add(self, bot: int, scope: int) -> Orchestrator | None:
        """Make a scope's Orchestrator, if there is work for it."""
        if not self.inbox.inputs.is_due(bot, scope):
            return None
        return self.orchestrators.insert(Orchestrator(id=self.store.next_id(), bot=bot, scope=scope))

    def _dequeue(self) -> None:
        while head := self.orchestrators.get(self.store.value(_HEAD)):
            head.fire("dequeue")
            if head.place:
                return


def _is_in(scopes: Scopes, item: Admission, root: int | None) -> bool:
    return root is not None and scopes.of(item.bot, root) == item.scope
