"""The same agents on many machines: the Host keeps every Session, and Temporal workers play its turns."""

from ...errors import needs_extra

with needs_extra("temporal"):
    from .engine import TemporalEngine
    from .worker import run_worker

__all__ = ["TemporalEngine", "run_worker"]
