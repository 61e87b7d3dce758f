"""A bot's optional Memory: Markdown files with a history. The Git Provider is `botharness.memory.git`."""

from ..tools.assignments import MemoryAccess
from .protocol import Caller, CommitOrigin, MemoryOutcome, MemoryProvider, MemoryRepository, Operation, OperationEvent
from .service import PERSONA_PATH, Memory, tools_for

__all__ = [
    "PERSONA_PATH",
    "Caller",
    "CommitOrigin",
    "Memory",
    "MemoryAccess",
    "MemoryOutcome",
    "MemoryProvider",
    "MemoryRepository",
    "Operation",
    "OperationEvent",
    "tools_for",
]
