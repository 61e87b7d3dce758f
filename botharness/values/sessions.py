"""What both an engine and the tools know of a Session: its Workspace Grant and the entries of its log."""

from pathlib import Path

from attrs import frozen


@frozen(kw_only=True)
class WorkspaceGrant:
    """Leave for a bot's Assignments to work in one folder. `shell` is sandboxed unless `unconfined_shell`."""

    id: str
    bot: str
    folder: Path
    write: bool = False
    shell: bool = False
    network: bool = False
    unconfined_shell: bool = False


@frozen
class LogEntry:
    """One event of a Session's log. `seq` rises, not always by one."""

    seq: int
    at: float
    kind: str
    text: str
