"""The engine that runs turns on Temporal workers, while the Host keeps every Session. Needs the `temporal` extra."""

from ...errors import needs_extra

with needs_extra("temporal"):
    from .engine import TemporalEngine
    from .worker import run_worker

__all__ = ["TemporalEngine", "run_worker"]
