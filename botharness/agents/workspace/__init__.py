"""An Assignment's file tools and shell, for every engine. They run where the agent runs, not in the Host.

Each call takes the Workspace Grant that is in force at that moment, so a revocation needs no message.
"""

from pathlib import Path
from typing import Any

from ...errors import Refused
from ...tools.base import by_name, parse_tool
from ...values.sessions import WorkspaceGrant
from ...values.wire import result_json
from .base import Workspace, WorkspaceTool
from .files import EditFile, ListFiles, ReadFile, SearchFiles, WriteFile
from .shell import RunShell

WORKSPACE_TOOLS = by_name(ListFiles, ReadFile, SearchFiles, WriteFile, EditFile, RunShell)
"""They are not in `botharness.tools.TOOLS`, which the Host serves."""

__all__ = [
    "WORKSPACE_TOOLS",
    "EditFile",
    "ListFiles",
    "ReadFile",
    "RunShell",
    "SearchFiles",
    "WorkspaceTool",
    "WriteFile",
    "call_workspace_tool",
    "workspace_tools",
]


def workspace_tools(grant: WorkspaceGrant | None) -> tuple[type[WorkspaceTool], ...]:
    """Return the tools to offer under `grant`. Each has `tool_name`, `description()` and `json_schema()`."""
    return tuple(tool for tool in WORKSPACE_TOOLS.values() if grant and tool.allowed_by(grant))


async def call_workspace_tool(
    name: str, arguments: object, *, grant: WorkspaceGrant | None, profile: Path | None
) -> dict[str, Any]:
    """Call a tool as a model does: a refusal is a result, with `ok` false. `grant` is None once revoked."""
    try:
        tool = parse_tool(name, arguments, WORKSPACE_TOOLS)
        assert isinstance(tool, WorkspaceTool)
        if grant is None:
            raise Refused("grant-revoked", "You have no Workspace Grant in force. Report what is left undone.")
        if not tool.allowed_by(grant):
            raise Refused("not-granted", f"Your Workspace Grant does not allow {name}. Only a Human can widen it.")
        return result_json(await tool.run(Workspace(grant, profile)))
    except Refused as refusal:
        return result_json(refusal)
