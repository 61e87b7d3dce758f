"""A module: one part of the runtime, or of an application, declared in one place.

It names its rows, its tables and their migrations, its tools and its invariants. The kernel and all that works on a
profile iterate over the modules through the hooks below, and name none. Each hook does nothing unless overridden.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from attrs import evolve, frozen

from ..store.tables import Table
from .bots import Bot
from .calls import Handler
from .columns import check_own_row, is_own
from .erasure import Erasure, Skeletons
from .events import SourceEvent
from .repairs import Repair, Ruling
from .retention import Doomed, PrunePlan
from .rows import Row

if TYPE_CHECKING:
    from .kernel import Kernel

R = TypeVar("R", bound=Row)

MAX_STORY_ROWS = 2000
"""How many journal lines a trace shows, and how many rows it looks through for its roots."""


@frozen
class Invariant:
    """Something that must never be true. `find` lists the things of which `problem` is true.

    It is a query of one column, or a function of the module. `number` is for the runtime's own invariants.
    """

    problem: str
    find: str | Callable[[Any], Iterable[object]]
    number: int = 0


class Module:
    """A set of machines and tables, with the tools and commands that change them. Subclass it.

    The Host makes one instance for each connection. Its methods run inside a transaction, and may run again if that is
    rolled back, so they keep nothing on `self` and do no I/O but through `self.store`.
    """

    name: ClassVar[str]
    """By default the class's name in snake case. A profile knows the module by it."""
    rows: ClassVar[Sequence[type[Row]]] = ()
    schema: ClassVar[str] = ""
    """The SQL that makes its tables as they are today. An application's rows get their tables without it."""
    migrations: ClassVar[Sequence[str]] = ()
    """SQL scripts, oldest first. Each runs once in a profile that was made before it was added."""
    invariants: ClassVar[Sequence[Invariant]] = ()
    examples: ClassVar[Sequence[object]] = ()
    """New rows, payloads and tool calls for the model checker to try, in place of those that it derives from types."""
    numbered: ClassVar[Sequence[str]] = ()
    """Its other tables whose ids come from the profile's one counter."""

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower())
        for declared in ("rows", "migrations", "invariants", "examples"):
            if not isinstance(getattr(cls, declared), list | tuple):
                raise TypeError(f"{cls.__name__}.{declared} must be a list or a tuple")
        if not all(isinstance(script, str) for script in (cls.schema, *cls.migrations)):
            raise TypeError(f"{cls.__name__}.schema, and each of its migrations, must be one string of SQL")
        if not all(isinstance(each, Invariant) for each in cls.invariants):
            raise TypeError(f"Each of {cls.__name__}.invariants must be an Invariant(problem, find)")
        for name, member in vars(cls).items():
            is_misfit = inspect.isfunction(hook := vars(Module).get(name)) and _arity(hook) != _arity(member)
            if is_misfit or name in ("kernel", "store", "events", "bots", "audit", "dirty"):
                raise TypeError(f"{cls.__name__}.{name} takes a name that Module uses for something else. Rename it")
            if inspect.iscoroutinefunction(member):
                raise TypeError(f"{cls.__name__}.{name} would run inside a transaction, so it cannot be async")
        for row_type in filter(is_own, cls.rows):
            check_own_row(row_type)

    def __init__(self, kernel: "Kernel") -> None:
        self.kernel = kernel
        self.store = kernel.store
        self.events = kernel.events
        self.bots = kernel.bots
        self.audit = kernel.journal.audit
        self.dirty: dict[Any, None] = {}
        """The keys for which `on_seal` may have something to start."""
        for row_type in self.rows:
            kernel.add_table(row_type, self)

    def table(self, row_type: type[R]) -> Table[R]:
        """The rows of one machine: `table[id]`, `table.get(id)`, and `table.find(sql, args)` by a query of ids."""
        return self.kernel.tables[row_type.lifecycle.name]

    def add_row(self, row: R, *, bot: str | None = None) -> R:
        """Store a new row of an application's machine, in its first state, and return it ready to be fired."""
        return self.kernel.own.add(row, row.bot if bot is None else self.bots.named(bot).id, row.root)

    def handlers(self) -> Iterator[Handler]:
        """Its tools, in the order in which they are declared."""
        members = {name: member for base in reversed(type(self).__mro__) for name, member in vars(base).items()}
        for method in filter(inspect.isfunction, members.values()):
            for handler in method.__dict__.get("handlers", ()):
                offered = handler.offered and partial(handler.offered, self)
                yield evolve(handler, run=method.__get__(self), offered=offered)

    # Running

    def on_seal(self) -> None:
        """Start what a transaction has made possible. It runs last in each, so it sees any stop or revocation there."""

    def on_restart(self) -> None:
        """Account for what the last Host was in the middle of."""

    def wake_all(self) -> None:
        """Mark as `dirty` all that may be able to start, now that the Host runs."""

    def is_running(self) -> bool:
        """Whether something of its own is under way, which a closing Host should wait for."""
        return False

    def is_due(self) -> bool:
        """Whether something is about to start, or to be tried again, which `host.idle()` should wait for."""
        return False

    def say(self, row: Row, text: str, bot: int) -> SourceEvent | None:
        """Store what a row says, and tell it to `bot` unless that is 0. One module does this for all."""
        return None

    def bot_added(self, bot: int) -> None:
        """Make what a new bot needs."""

    def bot_changed(self, actor: str, bot: Bot) -> None:
        """Let a bot's new instructions or model take effect."""

    def bot_rescoped(self, bot: int) -> None:
        """Move a bot's work to the scopes that it belongs to now."""

    def bot_removed(self, actor: str, bot: Bot) -> None:
        """End all that a bot was doing or allowed to do."""

    # Operating

    def repairs(self) -> Iterable[Repair]:
        """What waits for a Human's decision."""
        return ()

    def decide(self, human: str, repair_id: str, ruling: Ruling) -> bool:
        """Carry out a Human's decision, and say whether the id was one of this module's."""
        return False

    def born_with(self, event: SourceEvent) -> Iterable[Row]:
        """The rows that an event brought about and that may still be in their first state, with no journal line."""
        return ()

    def story_of(self, id: str) -> tuple[str, str, list[int]] | None:
        """For an id whose story has many roots: what it is, its text, and its roots, the latest first."""
        return None

    def plan_prune(self, plan: PrunePlan) -> None:
        """Say what is unfinished, and what must stay or go together."""

    def prune(self, doomed: Doomed) -> None:
        """Delete what it has of the stories and Sessions that go."""

    def plan_forget(self, erasure: Erasure) -> None:
        """Add to the plan what it knows of a person. It must only read, as a dry run calls it too."""

    def forget(self, erasure: Erasure) -> None:
        """Erase what it holds of a person. Their Source Events are blank by now, and later modules have gone first."""

    def keep_skeletons(self, skeletons: Skeletons) -> None:
        """Say which of a forgotten person's blank stories its rows still need. The rest go through `prune`."""

    def fence_copy(self) -> None:
        """Make a backup safe to run, given that its original may have gone further."""

    def last_id(self) -> int:
        """The highest id that it has drawn and still stores, apart from those of its rows."""
        return max((self.store.value(f"SELECT max(id) FROM {table}") or 0 for table in self.numbered), default=0)


def _arity(function: object) -> int | None:
    return len(inspect.signature(function).parameters) if inspect.isfunction(function) else None
