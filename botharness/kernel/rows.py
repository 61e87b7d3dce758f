"""Rows that machines act on. A row is the model of its lifecycle, and its state changes only through `fire`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from attrs import Factory, define, frozen

from ..errors import Refused, invalid
from ..machines import Lifecycle, Refusal, Trigger
from ..store.store import Store
from ..store.tables import Table
from ..values.text import checked_text

if TYPE_CHECKING:
    from .kernel import Kernel

Payload = TypeVar("Payload")

MAX_TIMER_SECONDS = 100 * 366 * 86_400
OWN = "app_"
"""How the name of each of an application's tables begins, so that no later release can want it."""


@frozen(kw_only=True)
class Outline:
    """How traces, logs and spans tell of a machine's rows.

    A span named `span` ends when a row comes into one of `rests`, which by default are the final states. `awaits` says
    what a row in a state is waiting for. A move into one of `troubles` is logged and fails its span. A trace hides a
    move on a `routine` trigger, unless it leads into trouble or one of `detours`. `event` is the field that names the
    Source Event with which a row was born. A row that `outlives_stories` has lines under many roots, so pruning leaves
    gaps in its path.
    """

    span: str = ""
    rests: tuple[str, ...] = ()
    awaits: Mapping[Any, str] = Factory(dict)
    troubles: tuple[str, ...] = ()
    detours: tuple[str, ...] = ()
    routine: tuple[str, ...] = ()
    event: str | None = None
    outlives_stories: bool = False

    def is_routine(self, trigger: str, source: str, dest: str) -> bool:
        """Whether a reader can do without this move.

        If no trigger is `routine`, only a move that keeps its state is.
        """
        return trigger in self.routine and dest not in self.troubles + self.detours if self.routine else source == dest


@define(kw_only=True)
class Row:
    """One instance of a machine. A subclass names its `lifecycle`, adds fields, and has the guards and actions.

    Each field is a column. `bot` is the number of the bot whose row it is, or 0, and `root` is that of the message that
    began its work. Inside a transaction, assigning to a field stores it. A row outside one is only a copy.
    """

    lifecycle: ClassVar[Lifecycle]
    table_name: ClassVar[str]
    """By default `app_` and the lifecycle's name."""
    prefix: ClassVar[str]
    """What its public id begins with. By default the lifecycle's name and a hyphen."""
    prunable: ClassVar[bool] = False
    """For an application's rows: whether pruning may remove one that is old and in a final state."""
    common: ClassVar[bool] = False
    """For an application's rows: whether agents may name one in any conversation, and not only where it began."""
    derived: ClassVar[tuple[str, ...]] = ()
    outline: ClassVar[Outline] = Outline()

    # Only the rows of an open transaction have these, from the subclass that their table makes.
    module: ClassVar[Any]
    store: ClassVar[Store]
    _kernel: ClassVar["Kernel"]
    _table: ClassVar[Table[Any] | None] = None
    _timers_in: ClassVar[dict[str, tuple[str, ...]]]

    id: int = 0
    state: str = Factory(lambda self: self.lifecycle.initial, takes_self=True)
    bot: int = 0
    root: int | None = None

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        if not isinstance(lifecycle := getattr(cls, "lifecycle", None), Lifecycle):
            raise TypeError(f"{cls.__name__} must name its machine: `lifecycle = Lifecycle(...)`, with no annotation")
        lifecycle.bind(cls)
        cls.table_name = vars(cls).get("table_name", OWN + lifecycle.name.replace("-", "_").lower())
        cls.prefix = vars(cls).get("prefix", f"{lifecycle.name}-")
        timers = {s: tuple(t for t in lifecycle.timers if lifecycle.moves_on(s, t)) for s in lifecycle.states}
        cls._timers_in = {state: triggers for state, triggers in timers.items() if triggers}

    @property
    def public_id(self) -> str:
        return f"{self.prefix}{self.id}"

    @property
    def born_with(self) -> int | None:
        """The Source Event with which it was born, if it is of a kind that has one."""
        return getattr(self, self.outline.event) if self.outline.event else None

    @overload
    def fire(self, trigger: Trigger[Payload], payload: Payload, /) -> None: ...
    @overload
    def fire(self, trigger: str, /) -> None: ...
    def fire(self, trigger: str, payload: object = None, /) -> None:
        """Take the first rule of the table that applies. Raises `Refused` if that is a `Refusal`."""
        if self._table is None:
            raise TypeError(f"This {type(self).__name__} is outside any transaction. Use host.fire(row, trigger)")
        if (dispatch := self.lifecycle.dispatch.get(trigger)) is None:
            triggers = ", ".join(self.lifecycle.triggers)
            raise TypeError(f"{trigger!r} is not one of the triggers of {self.lifecycle.name}, which are {triggers}")
        dispatch(self, payload)

    def set_timer(self, trigger: str, seconds: float) -> None:
        """Have a trigger fired on this row after `seconds`, in place of any timer that it has for it.

        The timer is stored with this commit. It ends by itself when the row leaves the states in which it has an edge.
        """
        if self._table is None:
            raise self._only_a_copy("set_timer")
        if trigger not in self._timers_in.get(self.state, ()):
            raise TypeError(
                f"`{trigger}` must be among the `timers` of {self.lifecycle.name}, with an edge from {self.state}"
            )
        if not isinstance(seconds, int | float) or not abs(seconds) <= MAX_TIMER_SECONDS:
            raise invalid("seconds", "must be a number, and no more than 100 years")
        self._kernel.timers.set(self.id, self.lifecycle.name, trigger, self.store.now() + seconds)

    def tell(self, text: str, *, bot: str | None = None) -> None:
        """Put a message in the Inbox of the row's bot, or of the one named. A reply goes to where its work began."""
        if self._table is None:
            raise self._only_a_copy("tell")
        if bot is None and not self.bot:
            raise invalid("bot", f"is needed, as {self.public_id} is to tell a bot something, and belongs to none")
        self._kernel.say(self, checked_text("text", text), self.bot if bot is None else self._kernel.bots.named(bot).id)

    def root_of(self, payload: object) -> int | None:
        """The work to which an edge's line belongs."""
        return self.root

    def awaits(self) -> str | None:
        """What it is waiting for, if anything, for a trace."""
        if self.state in self.outline.awaits or self.state in self.lifecycle.final:
            return self.outline.awaits.get(self.state)
        timers = sorted(self._kernel.timers.of_row(self.id, self.lifecycle.name).items(), key=lambda timer: timer[1])
        due = (
            f"`{trigger}` is due at {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC" for trigger, at in timers
        )
        return "; ".join(due) or None

    def failure_reason(self) -> str | None:
        """Why it failed, if it did, for a trace."""
        return None

    def record(self, trigger: str, source: str, payload: Any) -> None:
        table, kernel, name, id, state = self._table, self._kernel, self.lifecycle.name, self.id, self.state
        assert table
        table.fresh[id] = self
        kernel.journal.write((kernel.store.now(), name, id, trigger, source, state, self.bot, self.root_of(payload)))
        for timer in self._timers_in.get(source, ()):
            if timer not in self._timers_in.get(state, ()):
                kernel.timers.cancel(id, name, timer)

    def refusal(self, rule: Refusal, trigger: str) -> Refused:
        if rule.code == "repair-closed":
            message = "That repair is not open: it was decided, or is no longer needed. List the repairs again."
            return Refused(rule.code, message)
        what = self.public_id if self.state != self.lifecycle.initial else f"This {self.lifecycle.name}"
        return Refused(rule.code, rule.message or f"{what} is {self.state}, and `{trigger}` was refused.")

    def _only_a_copy(self, method: str) -> TypeError:
        return TypeError(
            f"This {type(self).__name__} is outside any transaction. Call {method} from an action, or through host.run"
        )
