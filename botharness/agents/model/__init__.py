"""The agent whose turns a language model takes, through pydantic-ai. Needs the `ai` extra."""

from ...errors import needs_extra

with needs_extra("ai"):
    from .agent import ModelAgent

__all__ = ["ModelAgent"]
