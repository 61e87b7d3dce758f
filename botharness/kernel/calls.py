"""Agents' calls of the Host's tools: who handles each, who is calling, and whether the call was made before."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from attrs import frozen

from ..engines.protocol import Role
from ..machines import Trigger
from ..tools.base import Tool, result_type
from ..values.wire import converter, dumps, to_json
from .events import Provenance
from .ledger import LedgerEntry, fingerprint
from .rows import Row

if TYPE_CHECKING:
    from .kernel import Kernel

Method = TypeVar("Method", bound=Callable[..., Any])
R = TypeVar("R", bound=Row)
Payload = TypeVar("Payload")


@frozen
class Handler:
    """What runs one tool for the Sessions of one role. With `offered`, only the Sessions that pass it have the tool.

    `run` is given the `ToolCaller` and the call. If it `replays`, a call that an earlier attempt made gets that result.
    """

    tool: type[Tool[Any]]
    role: Role
    run: Callable[..., Any]
    offered: Callable[..., bool] | None = None
    replays: bool = True


def handles(
    tool: type[Tool[Any]], *, role: Role | str = Role.ORCHESTRATOR, **options: Any
) -> Callable[[Method], Method]:
    """Make a module's method the handler of a tool, for Orchestrators or for Assignments. It can be both, if stacked.

    The method is given the `ToolCaller` and the call, inside a transaction, and returns the tool's result.
    """
    if not (isinstance(tool, type) and issubclass(tool, Tool) and "tool_name" in vars(tool)):
        raise TypeError(f"@handles takes a subclass of Tool that is decorated with attrs.frozen, not {tool!r}")

    def mark(method: Method) -> Method:
        method.__dict__.setdefault("handlers", []).append(Handler(tool, Role(role), method, **options))
        return method

    return mark


@frozen
class Recorded:
    """The outcome of a call that must not be made twice: its result, its root, and the delivery that it began."""

    result: object
    root: int | None = None
    intent: int | None = None


class ToolCaller(ABC):
    """An agent in the middle of a turn, as the handler of its call sees it."""

    def __init__(self, kernel: "Kernel", session: Any, scope: int, turn: int, tool: Tool[Any]) -> None:
        self.session = session
        self.bot_id: int = session.bot
        self.scope = scope
        """The id of the conversation to which it is confined; or 0, for a shared bot and for system events."""
        self._kernel = kernel
        self._turn = turn
        self._tool = tool

    @property
    def bot(self) -> str:
        """The name of its bot."""
        return self._kernel.bots[self.bot_id].name

    def row(self, row_type: type[R], id: str) -> R:
        """One of the rows of its bot and its scope. Raises `Refused` as `not-found` for any other id."""
        return self._kernel.own.row(
            id, row_type, lambda row: row.bot == self.bot_id and (row.common or self.owns(row.root))
        )

    @overload
    def fire(self, row: R, trigger: Trigger[Payload], payload: Payload, /) -> R: ...
    @overload
    def fire(self, row: R, trigger: str, /) -> R: ...
    def fire(self, row: R, trigger: str, /, *payload: object) -> R:
        """Fire a trigger on a row. A new one is stored first, as its bot's and as part of the work that it is doing."""
        if not row.id:
            row = self._kernel.own.add(row, self.bot_id, self.origin(getattr(self._tool, "cause", None)).root)
        return self._kernel.own.fire(row.public_id, trigger, payload, type(row))

    @abstractmethod
    def owns(self, root: int | None) -> bool:
        """Whether the work that this message began belongs to its scope."""

    @abstractmethod
    def origin(self, cause: str | None) -> Provenance:
        """Whose work the call is, given the item that it names as its cause, if any."""

    @abstractmethod
    def causes(self) -> list[int]:
        """The Source Events that the call may be for."""

    def replay_key(self) -> str | None:
        """A key that the call has in every attempt, for a change that cannot commit together with the ledger."""
        return None

    def call(self, handler: Handler) -> object:
        """Run the call, or give it the result that it had in an earlier attempt."""
        tool, store = self._tool, self._kernel.store
        if handler.replays and (entry := self._earlier()):
            stored = json.loads(entry.result)
            result = None if stored is None else converter.structure(stored, result_type(type(tool)))
        else:
            outcome = handler.run(self, tool)
            if tool.tool_name in self._kernel.own.tools and store.command_has_changed:
                outcome = Recorded(outcome, self._charge().root)
            if not isinstance(outcome, Recorded):
                return outcome
            result = outcome.result
            entry = self._entry(store.next_id(), outcome)
        self._record(entry, result)
        return result

    def _entry(self, id: int, outcome: Recorded) -> LedgerEntry:
        (digest, arguments), result = fingerprint(self._tool), dumps(to_json(outcome.result))
        return LedgerEntry(id, digest, outcome.root, outcome.intent, self._tool.tool_name, arguments, result)

    def _record(self, entry: LedgerEntry, result: object) -> None:
        self._kernel.ledger.record(self._turn, entry)

    def _charge(self) -> Provenance:
        """Count a change to an application's module against the work that it is for."""
        return self.origin(getattr(self._tool, "cause", None))

    @abstractmethod
    def _earlier(self) -> LedgerEntry | None:
        """Take the record of an equal call that an earlier attempt made, if there is one."""
