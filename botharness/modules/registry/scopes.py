"""Scopes: which of a bot's Orchestrators a piece of work belongs to, and where that one may read and write.

All work has a home, which is the conversation in which it began, or 0 if the application began it. A bot that is
scoped by conversation has a scope for each home. A shared bot has only scope 0, which holds all its work.
"""

from ...kernel.bots import Scoping
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...values import ids
from .conversations import Conversation, Conversations, Place

NO_SCOPE = -1
"""In place of a scope, for an Assignment that did the work of several while its bot was shared. None may see it."""


def thread_of(home: int) -> str:
    """The thread of a DM between two bots in which they talk about the work of this home."""
    return f"{ids.CONVERSATION}{home}"


class Scopes(Module):
    """The rules of confinement. A scope is named by its bot and by the id of its conversation, or 0."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._conversations = kernel[Conversations]

    def is_shared(self, bot: int) -> bool:
        return self.bots[bot].scoping == Scoping.SHARED

    def of(self, bot: int, root: int | None) -> int:
        """The scope in which a bot does the work that this message began."""
        return 0 if self.is_shared(bot) else self.home(root)

    def home(self, root: int | None) -> int:
        """The conversation whose business this message is."""
        if (message := self.events.get(root)) is None:
            return 0
        place = self._conversations[message.conversation or 0]
        if place.kind != Place.PEERS:
            return 0 if place.kind == Place.SYSTEM else place.id
        # Generation 1 had no such threads.
        return ids.number(ids.CONVERSATION, message.thread) if message.thread else self.home(message.chain)

    def may_read(self, bot: int, scope: int, place: Conversation) -> bool:
        """Whether a scope may read a conversation of its bot's. Of a DM between bots it reads only its `thread`."""
        if self.is_shared(bot) or place.id == scope or place.kind == Place.PEERS:
            return True
        human = self.human(scope)
        return place.kind == Place.CHANNEL and human is not None and self._conversations.has_human(place.id, human)

    def may_write(self, bot: int, scope: int, place: Conversation) -> bool:
        """Whether a scope may write in a conversation of its bot's, with no leave from the Messaging Policy."""
        return (
            not scope or self.may_read(bot, scope, place) or (place.kind, place.name) == (Place.DM, self.human(scope))
        )

    def thread(self, bot: int, scope: int, place: Conversation, wanted: str | None) -> str | None:
        """The thread that a scope reads when it asks for this one, or for the whole conversation."""
        return thread_of(scope) if place.kind == Place.PEERS and not self.is_shared(bot) else wanted

    def human(self, scope: int) -> str | None:
        """The Human whose DM a scope is, if it is one."""
        place = self._conversations.records.get(scope)
        return place.name if place and place.kind == Place.DM else None
