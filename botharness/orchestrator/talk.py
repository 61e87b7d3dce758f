"""The Orchestrator's tools for talking."""

from typing import Any

from .. import ids
from ..messaging.messaging import Messaging
from ..tools import Reply, Tool
from ..tools.messaging import Sent
from .calls import Caller, Change, Handler


class Talk:
    def __init__(self, messaging: Messaging) -> None:
        self._messaging = messaging
        self.handlers: dict[type[Tool[Any]], Handler] = {Reply: self.reply}

    def reply(self, caller: Caller, tool: Reply) -> Change:
        event = self._messaging.reply(caller.bot, caller.actor, tool.text, caller.origin(tool.to))
        return Change(Sent(f"{ids.EVENT}{event.id}"), event.root)
