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
from .base import TOOLS, Tool, parse_tool
from .inbox import InboxDecide, InboxList, InboxRead
from .memory import (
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
