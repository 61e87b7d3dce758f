"""What both an engine and the tools know of a Session: its Workspace Grant, its log entries and its tools."""

from pathlib import Path
from typing import Any

from attrs import field, frozen


@frozen(kw_only=True)
class WorkspaceGrant:
    """Leave for a bot's Assignments to work in one folder. `shell` is sandboxed unless `unconfined_shell`.

    With `conversation`, which is an id, it serves only the work that began there.
    """

    id: str
    bot: str
    folder: Path
    write: bool = False
    shell: bool = False
    network: bool = False
    unconfined_shell: bool = False
    conversation: str | None = None


@frozen
class LogEntry:
    """One event of a Session's log. `seq` rises, not always by one."""

    seq: int
    at: float
    kind: str
    text: str


@frozen
class ToolSpec:
    """A tool as a model is told of it. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any] = field(hash=False)
