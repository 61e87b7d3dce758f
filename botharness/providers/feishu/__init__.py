"""The provider for Feishu and Lark, written to their Open Platform's published contract.

The official SDKs are not used. They acknowledge before a handler has finished or block the event
loop to wait for it, and one reposts a rate-limited reply as a new message; docs/providers.md has the list.
"""

from ...errors import needs_extra

with needs_extra("feishu"):
    from .provider import FeishuProvider

__all__ = ["FeishuProvider"]
