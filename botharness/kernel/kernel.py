"""The kernel: modules on one store. It is synchronous, does no I/O but SQLite, and names no module.

Its driver begins a transaction, applies events to it, calls `seal`, commits, and only then acts on
`store.take_effects()`.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar, cast

from ..engines.protocol import Role
from ..errors import Refused, invalid
from ..store import store
from ..store.database import Format, generation_1
from ..store.tables import Table
from ..tools.base import Tool
from ..values import ids
from ..values.text import clip
from . import bots, events, journal, ledger, timers
from .calls import Handler
from .columns import columns_of, is_own
from .effects import Resumed
from .life import Life
from .module import Module
from .own import OwnMachines
from .repairs import Repair, Ruling
from .rows import Row

Result = TypeVar("Result")
M = TypeVar("M", bound=Module)

DATABASE = "botharness.db"
APPLICATION = journal.APPLICATION
"""The actor of a change when the caller names none."""

_SCHEMA = "".join(part.SCHEMA for part in (store, journal, events, bots, timers, ledger))
# Three machines had other rules in Generation 1, so their lines from then are not held to today's.
_MIGRATIONS = (
    f"""{timers.SCHEMA}{bots.MIGRATION}
INSERT INTO settings (name, value) SELECT 'rules_changed_at:' || value, (SELECT coalesce(max(seq), 0) FROM journal)
    FROM json_each('["admission", "liveness", "outbox"]');
""",
)


def format_of(built_in: Sequence[type[Module]]) -> Format:
    """The format of `botharness.db`. Migration n of the kernel and of each built-in module make up Generation n + 2."""
    steps = zip_longest(_MIGRATIONS, *(module.migrations for module in built_in), fillvalue="")
    schema = _SCHEMA + "".join(module.schema for module in built_in)
    return Format(int.from_bytes(b"BotH"), (generation_1(DATABASE), *map("".join, steps)), schema)


class Kernel:
    """One connection to a profile, with an instance of each module. `kernel[Inbox]` is that module's."""

    def __init__(
        self, path: Path | None, clock: Callable[[], float], built_in: Sequence[type[Module]], *, readonly: bool = False
    ) -> None:
        self.store = store.Store(path, format_of(built_in), clock, self.highest_id, readonly=readonly)
        self.journal = journal.Journal(self)
        self.events = events.Events(self.store, self.journal.write)
        self.bots = bots.Bots(self.store)
        self.timers = timers.Timers(self)
        self.ledger = ledger.Ledger(self.store)
        self.life = Life(restored=self.is_paused())
        self.own = OwnMachines(self)
        self.modules: list[Module] = []
        self.tables: dict[str, Table[Any]] = {}
        """By the name of their machine."""
        self.tools: dict[str, type[Tool[Any]]] = {}
        self.handlers: dict[str, dict[str, Handler]] = {role: {} for role in Role}
        self.tool_groups: dict[str, dict[Any, tuple[str, ...]]] = {role: {None: ()} for role in Role}
        """For each role, the names of its tools, by the function that says whether a Session is offered them."""
        self._by_type: dict[type[Module], Module] = {}
        self._on_seal: list[Callable[[], None]] = []
        for module in built_in:
            self.add(module)

    # Modules

    def __getitem__(self, module: type[M]) -> M:
        return cast(M, self._by_type[module])

    def add(self, kind: type[M]) -> M:
        """Make an instance of a module, which may use those that were added before it."""
        module = self._by_type[kind] = kind(self)
        self.modules.append(module)
        if kind.on_seal is not Module.on_seal:
            self._on_seal.append(module.on_seal)
        for handler in module.handlers():
            name = handler.tool.tool_name
            if self.tools.setdefault(name, handler.tool) is not handler.tool or name in self.handlers[handler.role]:
                raise invalid("modules", f"has a second tool named {name}, in {kind.__name__}. Rename its class")
            self.handlers[handler.role][name], groups = handler, self.tool_groups[handler.role]
            groups[handler.offered] = (*groups.get(handler.offered, ()), name)
        return module

    def add_table(self, row_type: type[Row], module: Module) -> None:
        name = row_type.lifecycle.name
        for table in self.tables.values():
            other = table.row_type
            if name == other.lifecycle.name or row_type.prefix == other.prefix or row_type.table_name == table.name:
                raise invalid("modules", f"has a machine, {name}, with the name, id prefix or table of another")
        typed = {column.name: column for column in columns_of(row_type)} if is_own(row_type) else {}
        shared = {"module": module, "store": self.store, "_kernel": self}
        self.tables[name] = table = Table(self.store, row_type.table_name, row_type, typed, shared)
        if is_own(row_type):
            self.own.tables.append(table)

    def row(self, id: str) -> Row | None:
        """The row of any machine that has this public id."""
        rows = (table.get(ids.number(table.row_type.prefix, id)) for table in self.tables.values())
        return next((row for row in rows if row is not None), None)

    def say(self, row: Row, text: str, bot: int) -> events.SourceEvent:
        return next(filter(None, (module.say(row, text, bot) for module in self.modules)))

    def highest_id(self) -> int:
        parts: list[Any] = [self.events, self.bots, self.ledger, *self.tables.values(), *self.modules]
        return int(max(self.store.setting("id_floor"), *(part.last_id() for part in parts)))

    # Transactions

    def command(self, actor: str, work: Callable[..., Result], *args: Any) -> Result | Refused:
        """Run a command. A refusal is returned, and leaves nothing behind but its line in the audit trail."""
        try:
            return self.store.apply(work, *args)
        except Refused as refusal:
            self.journal.audit(actor, work.__name__, refusal.message, refusal.code)
            return refusal

    def seal(self) -> bool:
        """End a transaction by starting whatever its events made possible. True if there are effects to act on."""
        for on_seal in self._on_seal:
            on_seal()
        self.store.flush()
        return bool(self.store.effects)

    def wake_all(self) -> None:
        """Start all that had to wait while the Host was not running."""
        self.timers.ring()
        for module in self.modules:
            module.wake_all()

    def is_running(self) -> bool:
        """Whether a turn, a stop or a send is under way."""
        return self.life.works and any(module.is_running() for module in self.modules)

    def is_busy(self) -> bool:
        """Whether anything runs or is due. It may be asked before `seal`, so it counts what that is about to start."""
        return self.life.works and any(module.is_running() or module.is_due() for module in self.modules)

    def is_paused(self) -> bool:
        """Whether the profile is a restored backup, which no Human has resumed."""
        return bool(self.store.setting("paused"))

    # Commands that concern every module

    def add_bot(
        self, name: str, instructions: str | None, model: str | None, scoping: bots.Scoping | None = None
    ) -> None:
        if (id := self.bots.find(name)) is None:
            id = self.bots.add(name, instructions, model, scoping or bots.Scoping.CONVERSATION)
            for module in self.modules:
                module.bot_added(id)
            return
        if self.bots.update(id, instructions or self.bots[id].instructions, model or self.bots[id].model):
            self.journal.audit(APPLICATION, "add_bot", f"{name}: new instructions or model")
        if scoping:
            self.set_scope(APPLICATION, name, scoping)

    def set_scope(self, actor: str, name: str, scoping: bots.Scoping) -> bool:
        id = self.bots.named(name).id
        if changed := self.bots.set_scoping(id, scoping):
            for module in self.modules:
                module.bot_rescoped(id)
            self.journal.audit(actor, "set_scope", f"{name}: {scoping}")
        return changed

    def update_bot(self, actor: str, name: str, instructions: str | None, model: str | None) -> bool:
        changed = self.bots.update(self.bots.named(name).id, instructions, model)
        for module in self.modules if changed else ():
            module.bot_changed(actor, self.bots.named(name))
        return changed

    def remove_bot(self, actor: str, name: str) -> None:
        bot = self.bots.named(name)
        self.bots.remove(bot.id)
        for module in self.modules:
            module.bot_removed(actor, bot)
        self.journal.audit(actor, "remove_bot", name)

    def configure(self, actor: str, name: str, value: int) -> None:
        self.store.set_setting(name, value)
        self.journal.audit(actor, "configure", f"{name}={value}")

    def resume(self, actor: str) -> None:
        """Let a restored profile run."""
        if self.is_paused():
            self.configure(actor, "paused", 0)
            self.store.effects.append(Resumed())

    def fence_copy(self, last_id: int) -> None:
        """Pause a backup. It never gives an id up to `last_id`, and asks a Human before any send for older work."""
        for name, value in {"paused": 1, "restored_at_id": last_id, "id_floor": last_id}.items():
            self.store.set_setting(name, value)
        for module in self.modules:
            module.fence_copy()
        self.store.flush()

    def repairs(self) -> list[Repair]:
        """All that waits for a Human's decision, oldest first."""
        return sorted((each for module in self.modules for each in module.repairs()), key=lambda r: ids.number_in(r.id))

    def decide(self, human: str, repair_id: str, ruling: Ruling) -> None:
        if not any(module.decide(human, repair_id, ruling) for module in self.modules):
            raise Refused("not-found", f"There is no repair {clip(repair_id, 80)!r}. List the repairs to find its id.")
        self.journal.audit(human, f"{ruling}_repair", repair_id)
