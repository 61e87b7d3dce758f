"""The default engine: async functions in this process, with a SQLite Session log."""

from .engine import LocalEngine

__all__ = ["LocalEngine"]
