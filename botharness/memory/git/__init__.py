"""The Git Provider of Memory, and the lifecycle of its repositories. Needs the `memory` extra."""

from ...errors import needs_extra

with needs_extra("memory"):
    from .lifecycle import adopt, create, create_or_adopt, delete
    from .provider import GitProvider

__all__ = ["GitProvider", "adopt", "create", "create_or_adopt", "delete"]
