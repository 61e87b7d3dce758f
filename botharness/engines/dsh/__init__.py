"""The engine that runs agents on the DeepSeek Harness (DSH) runtime. Needs the `dsh` extra."""

from .engine import DshEngine

__all__ = ["DshEngine"]
