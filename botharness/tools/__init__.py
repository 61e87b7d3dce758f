"""The tools that agents call. A model knows `CreateAssignment` as `create_assignment`, and so on."""

from .assignments import (
    CreateAssignment,
    InspectAssignment,
    ListAssignments,
    ReadArtifact,
    ReportToOrchestrator,
    SendAssignmentRequest,
    StopAssignment,
)
from .base import Tool, by_name, parse_tool
from .inbox import InboxDecide, InboxList, InboxRead
from .memory import (
    MEMORY_TOOLS,
    MemoryDelete,
    MemoryEdit,
    MemoryHistory,
    MemoryList,
    MemoryRead,
    MemoryRename,
    MemorySearch,
    MemoryWrite,
)
from .messaging import ChannelList, ChannelRead, ChannelSend, ReadAttachment, Reply, SendDm
from .own import ModuleTool

TOOLS = by_name(
    *(Reply, SendDm, ChannelSend, ChannelList, ChannelRead, ReadAttachment),
    *(CreateAssignment, SendAssignmentRequest, ListAssignments, InspectAssignment, StopAssignment, ReadArtifact),
    *(InboxList, InboxRead, InboxDecide, ReportToOrchestrator, *MEMORY_TOOLS),
)
"""The built-in tools. Each Host adds those of its own modules to its own copy."""

__all__ = [
    "TOOLS",
    "ChannelList",
    "ChannelRead",
    "ChannelSend",
    "CreateAssignment",
    "InboxDecide",
    "InboxList",
    "InboxRead",
    "InspectAssignment",
    "ListAssignments",
    "MemoryDelete",
    "MemoryEdit",
    "MemoryHistory",
    "MemoryList",
    "MemoryRead",
    "MemoryRename",
    "MemorySearch",
    "MemoryWrite",
    "ModuleTool",
    "ReadArtifact",
    "ReadAttachment",
    "Reply",
    "ReportToOrchestrator",
    "SendAssignmentRequest",
    "SendDm",
    "StopAssignment",
    "Tool",
    "parse_tool",
]
