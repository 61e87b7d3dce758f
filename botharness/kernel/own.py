"""An application's own machines, as its code and its agents reach them: by public id, with checked arguments."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_origin

from ..errors import Refused, invalid
from ..store.tables import Table
from ..values import ids
from ..values.sessions import ToolSpec
from ..values.text import checked_text, clip
from .columns import columns_of
from .rows import Row

if TYPE_CHECKING:
    from .kernel import Kernel

R = TypeVar("R", bound=Row)


class OwnMachines:
    """The tables and tools that the application has added to a kernel. The built-in machines cannot be fired here."""

    def __init__(self, kernel: "Kernel") -> None:
        self.tables: list[Table[Any]] = []
        self.tools: dict[str, ToolSpec] = {}
        self._kernel = kernel

    def table(self, row_type: type[R]) -> Table[R]:
        for table in self.tables:
            if isinstance(row_type, type) and issubclass(row_type, table.row_type):
                return table
        name = getattr(row_type, "__name__", repr(row_type))
        raise invalid("row", f"is a {name}, which is not among the `rows` of any module given to Host.open")

    def row(self, id: str, row_type: type[R], is_known: Callable[[Row], bool] = lambda _: True) -> R:
        """The row with this id. One that fails `is_known` looks like one that does not exist."""
        for table in self.tables if row_type is Row else [self.table(row_type)]:
            row = table.get(ids.number(table.row_type.prefix, id))
            if row is not None and is_known(row):
                return cast(R, row)
        what = "row" if row_type is Row else row_type.lifecycle.name
        raise Refused("not-found", f"There is no {what} {clip(str(id), 80)!r}. Use the id that making it returned.")

    def add(self, row: R, bot: int, root: int | None) -> R:
        """Store a copy of a new row. With no `root` it begins work of its own, with a Source Event to say so."""
        kernel, table = self._kernel, self.table(type(row))
        if row.id or row.state != row.lifecycle.initial:
            raise invalid("row", f"must be new: with no id, and in the state {row.lifecycle.initial}")
        values = {column.name: column.checked(getattr(row, column.name)) for column in columns_of(table.row_type)}
        row = table.insert(table.row_type(id=kernel.store.next_id(), bot=bot, root=root, **values))
        if root is None:
            row.root = kernel.say(row, f"{row.public_id} was created.", 0).id
        return row

    def fire(self, id: str, trigger: str, payload: tuple[object, ...], row_type: type[R]) -> R:
        row = self.row(id, row_type)
        lifecycle = row.lifecycle
        if trigger not in lifecycle.triggers:
            raise invalid("trigger", f"must be one of {', '.join(lifecycle.triggers)}, not {clip(repr(trigger), 80)}")
        wanted = lifecycle.payloads.get(trigger)
        if len(payload) != (wanted is not None) or (payload and not _is_a(payload[0], wanted)):
            carries = "no payload" if wanted is None else f"a payload of type {getattr(wanted, '__name__', wanted)}"
            raise invalid("payload", f"does not fit `{trigger}`, which carries {carries}")
        if wanted is str:
            payload = (checked_text("payload", payload[0]),)
        lifecycle.fire(row, trigger, *payload)
        return row


def _is_a(value: object, wanted: Any) -> bool:
    if wanted in (int, float):
        return type(value) in (int, wanted)
    try:
        return isinstance(value, wanted)
    except TypeError:  # Such as list[int], of which only the list can be checked.
        return not isinstance(origin := get_origin(wanted), type) or isinstance(value, origin)
