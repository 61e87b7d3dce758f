"""Optional Memory: Markdown files with a history. The Git Provider is `botharness.memory.git` (extra `memory`)."""

from ..tools.assignments import MemoryAccess
from .protocol import Caller, MemoryProvider, MemoryRepository, Operation, OperationEvent, Outcome, Provenance
from .service import PERSONA_PATH, Memory, tools_for

__all__ = [
    "PERSONA_PATH",
    "Caller",
    "Memory",
    "MemoryAccess",
    "MemoryProvider",
    "MemoryRepository",
    "Operation",
    "OperationEvent",
    "Outcome",
    "Provenance",
    "tools_for",
]
