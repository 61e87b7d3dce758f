"""Agents that are run by a language model, through pydantic-ai."""

from ...errors import needs_extra

with needs_extra("ai"):
    from .agent import ModelAgent

__all__ = ["ModelAgent"]
