"""The tools that agents call. A tool's model-facing name is its class name in snake case."""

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
from .messaging import Reply

__all__ = [
    "TOOLS",
    "CreateAssignment",
    "InboxDecide",
    "InboxList",
    "InboxRead",
    "InspectAssignment",
    "ListAssignments",
    "ReadArtifact",
    "Reply",
    "ReportToOrchestrator",
    "SendAssignmentRequest",
    "StopAssignment",
    "Tool",
    "parse_tool",
]
