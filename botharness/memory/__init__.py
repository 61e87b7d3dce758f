"""A bot's optional Memory: Markdown files with a history. The Git Provider is `botharness.memory.git`."""

from ..tools.assignments import MemoryAccess
from .confinement import Confinement
from .names import PERSONA_PATH
from .protocol import (
    Caller,
    CommitOrigin,
    ConfiningProvider,
    MemoryOutcome,
    MemoryProvider,
    MemoryRepository,
    Operation,
    OperationEvent,
)
from .service import Memory, tools_for

__all__ = [
    "PERSONA_PATH",
    "Caller",
    "CommitOrigin",
    "Confinement",
    "ConfiningProvider",
    "Memory",
    "MemoryAccess",
    "MemoryOutcome",
    "MemoryProvider",
    "MemoryRepository",
    "Operation",
    "OperationEvent",
    "tools_for",
]
