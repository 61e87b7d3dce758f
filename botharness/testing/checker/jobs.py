"""The kernel's work as data: a job that is yet to run, and one that has run, with all that came of it."""

from typing import Any, NamedTuple

from attrs import define, field

from ...engines.protocol import Finding, ToolCall
from ...errors import Refused
from .snapshots import TRAILS, DatabaseState


class NamedJob(NamedTuple):
    """One piece of work for the kernel: its part and method, such as `router.feed`, and its arguments.

    An `awaited` job has a caller, who is told if its commit fails; any other is tried again. An `actor` makes it a
    command. A `late` one is an event that must change nothing, as it was already committed or is not this Session's.
    """

    work: str
    args: tuple[Any, ...] = ()
    session_id: str | None = None
    awaited: bool = False
    actor: str | None = None
    late: bool = False


@define
class AppliedJob:
    """A job that is being committed, with all that came of it. The seal of each commit is one too."""

    job: NamedJob
    result: Any
    before: DatabaseState
    after: DatabaseState
    effects: list[Any]

    code: str | None = field(init=False)
    """The code with which it was refused."""
    call: ToolCall | None = field(init=False)
    changes: dict[str, list[tuple[Any, Any]]] = field(init=False)
    """For each table that it changed, each row that is new or different, after what it was."""
    events: list[Any] = field(init=False)
    """The Source Events that it stored."""

    def __attrs_post_init__(self) -> None:
        self.code = self.result.code if isinstance(self.result, Refused) else None
        self.call = self.job.args[0] if self.job.work == "router.call" else None
        self.changes = self.after.changes_since(self.before)
        self.events = self.added("events")

    @property
    def action(self) -> str:
        """The tool that was called, or else the job's work."""
        return self.call.name if self.call else self.job.work

    @property
    def arguments(self) -> Any:
        """Those of its tool call, if it is one."""
        return self.call.arguments if self.call else {}

    @property
    def findings(self) -> dict[str, dict[str, Finding]]:
        """The Sessions that were brought to rest, with what the engine's log said of their deliveries."""
        work, args = self.job.work, self.job.args
        return args[0] if work == "router.recover" else {args[0]: args[1]} if work == "router.reconciled" else {}

    def changed_tables(self, *apart_from: str) -> list[str]:
        """The tables that it changed, but for these, the journal and the audit trail."""
        return [name for name in self.changes if name not in TRAILS and name not in apart_from]

    def changed(self, table: str) -> list[tuple[Any, Any]]:
        return self.changes.get(table, [])

    def added(self, table: str) -> list[Any]:
        return [new for old, new in self.changes[table] if old is None] if table in self.changes else []

    def moved(self, table: str, *states: str) -> list[Any]:
        """The rows that have just come into one of these states."""
        return [new for old, new in self.changed(table) if new.state in states and not (old and old.state in states)]
