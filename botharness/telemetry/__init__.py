"""Logs, spans and metrics, all read from the journal after its commit.

So they tell only what really happened, and they cost a Host nothing unless someone listens.
"""

from .follower import reporting

__all__ = ["reporting"]
