"""The seam between the Memory Service, its callers and listeners, and the Provider that stores the files."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from attrs import evolve, field, frozen

from ..tools.assignments import MemoryAccess
from ..tools.base import Tool, as_given
from ..tools.memory import Committed, Mutation
from ..values.items import Actor
from .confinement import Confinement


@frozen
class MemoryRepository:
    """A repository's identity, and where it is. The id stays when the folder moves."""

    id: str
    folder: Path


@frozen
class Caller:
    """The actor behind a call to Memory, with its access and its cause. With `access` None, every call is refused.

    A mutation that repeats an earlier `key` of the same actor returns the first result and commits nothing.

    `conversation` confines the caller to the common files, which it only reads, and to its own folder,
    `conversations/<conversation>/`. The empty string is the scope of system events, which has no folder and may
    change the common files. Neither may change the persona. With None, the caller is not confined.
    """

    actor: Actor
    access: MemoryAccess | None = field(kw_only=True, converter=as_given)
    cause: str | None = field(default=None, kw_only=True)
    key: str | None = field(default=None, kw_only=True)
    conversation: str | None = field(default=None, kw_only=True)


@frozen
class Operation:
    """A call on its way through the before-listeners. Its paths are the real ones, in their canonical spelling."""

    repository_id: str
    tool: Tool[Any]
    caller: Caller
    notes: Mapping[str, str] = field(factory=dict)

    def rewrite(self, tool: Tool[Any]) -> "Operation":
        return evolve(self, tool=tool)

    def enrich(self, **notes: str) -> "Operation":
        """Add notes, which reach later listeners, the after-event and the history."""
        return evolve(self, notes={**self.notes, **notes})


class MemoryOutcome(StrEnum):
    """The way that an operation ended."""

    SUCCEEDED = "succeeded"
    REPLAYED = "replayed"
    FAILED = "failed"


@frozen(kw_only=True)
class OperationEvent:
    """A report of how an operation ended, with no file's text. `commit` is durable; `code` is a refusal's."""

    repository_id: str
    operation: str
    actor: Actor
    cause: str | None
    paths: tuple[str, ...]
    notes: Mapping[str, str]
    outcome: MemoryOutcome
    commit: str | None
    code: str | None


BeforeListener = Callable[[Operation], Operation | Awaitable[Operation | None] | None]
AfterListener = Callable[[OperationEvent], object]


@frozen(kw_only=True)
class CommitOrigin:
    """The record of who made a mutation and why. `key` and `call` are digests of the operation key and the call."""

    actor: Actor
    cause: str | None = None
    notes: Mapping[str, str] = field(factory=dict)
    key: str | None = None
    call: str | None = None


class MemoryProvider(Protocol):
    """The storage of one repository. Methods may block: the Service calls them one at a time, on its own thread.

    Tools arrive checked and authorized. Failures are raised as `Refused`.
    """

    @property
    def repository(self) -> MemoryRepository: ...

    def query(self, tool: Tool[Any]) -> object:
        """Return the result of a read, list, search or history."""

    def earlier_result(self, origin: CommitOrigin) -> Committed | None:
        """Return the result of the mutation that has this key, if history holds one."""

    def mutate(self, tool: Mutation, origin: CommitOrigin) -> tuple[Committed, MemoryOutcome]:
        """Commit durably, or replay if the key is in history by now."""

    def reindex(self) -> None:
        """Drop all derived data and build it again."""

    def close(self) -> None: ...


@runtime_checkable
class ConfiningProvider(MemoryProvider, Protocol):
    """A Provider that can also keep conversations apart. Any other serves only callers that are not confined."""

    def first_existing(self, paths: Sequence[str], commit: str | None) -> str | None:
        """Return the first of `paths` that is a file now or, if `commit` is given, was one then."""

    def query_within(self, tool: Tool[Any], confinement: Confinement) -> object:
        """Answer a query as if there were only the files of `confinement.owners`, and the commits that touch them."""

    def forget(self, conversation: str, origin: CommitOrigin, dry_run: bool) -> int:
        """Remove a conversation's folder and all that was derived from its text. Return the number of its files."""
