"""The Host's commands and queries for an application's own machines."""

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from ..errors import invalid
from ..kernel.kernel import APPLICATION
from ..kernel.module import Module
from ..kernel.rows import Row
from ..modules.applications.commands import Firing, OwnRows
from ..values.cursors import Page
from ..values.text import checked_name
from .core import Core, optional_name

R = TypeVar("R", bound=Row)
M = TypeVar("M", bound=Module)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ModuleCommands(Core):
    """The part of `Host` that reaches the modules given to `Host.open`."""

    @overload
    async def fire(
        self,
        row: R,
        trigger: str,
        *payload: object,
        bot: str | None = None,
        cause: str | None = None,
        idempotency_key: str | None = None,
        actor: str = APPLICATION,
    ) -> R: ...
    @overload
    async def fire(
        self, row: str, trigger: str, *payload: object, idempotency_key: str | None = None, actor: str = APPLICATION
    ) -> Any: ...
    async def fire(
        self,
        row: Row | str,
        trigger: str,
        *payload: object,
        bot: str | None = None,
        cause: str | None = None,
        idempotency_key: str | None = None,
        actor: str = APPLICATION,
    ) -> Any:
        """Fire a trigger on a row, or on the row with this public id, and return a copy of it once that is durable.

        A new row is stored in the same commit, unless the trigger is refused. It belongs to `bot`, and to the work of
        the message `cause`. Firing again under the same key changes nothing, and returns the row as it is then.
        """
        if not isinstance(row, Row | str):
            raise invalid("row", "must be a Row, or the `public_id` of one")
        firing = Firing(row, trigger, payload, optional_name("bot", bot), optional_name("cause", cause))
        key = optional_name("idempotency_key", idempotency_key)
        return await self._command(checked_name("actor", actor), self._kernel[OwnRows].fire, firing, key)

    async def row(self, id: str) -> Any:
        """A copy of the row with this public id."""
        return await self._query(self._kernel[OwnRows].row, checked_name("id", id))

    async def rows(
        self, row_type: type[R], *, state: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> Page[R]:
        """A page of copies of one machine's rows, the newest first."""
        return await self._query(self._kernel[OwnRows].page, row_type, state, limit, cursor)

    async def run(
        self, method: Callable[Concatenate[M, Arguments], Result], *args: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        """Run a module's method in a transaction, whole or not at all: `await host.run(Shop.restock, "chair", 5)`."""
        name, kernel = getattr(method, "__name__", ""), self._kernel
        owners: list[Any] = [module for module in kernel.modules if getattr(type(module), name, None) is method]
        if len(owners) != 1 or iscoroutinefunction(method):
            raise invalid("method", "must be a plain method of one module given to Host.open, named through its class")

        @wraps(method)
        def run() -> Any:
            return kernel[OwnRows].copied(method(owners[0], *args, **options))

        return await self._command(APPLICATION, run)  # type: ignore[no-any-return]
