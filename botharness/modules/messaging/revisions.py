"""Source Revisions: an edit or a recall is a new fact about a message, which itself never changes."""

from ...errors import Refused
from ...kernel.events import Kind, Provenance, SourceEvent
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...values import ids
from ...values.items import Actor, RevisionKind
from ..inbox.inbox import Inbox
from ..registry.conversations import Conversations
from .posts import Posts


class Revisions(Module):
    """The commands that edit and recall."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._conversations = kernel[Conversations]
        self._inbox = kernel[Inbox]
        self._posts = kernel[Posts]

    def revise_own(self, actor: Actor, message_id: str, kind: RevisionKind, text: str) -> str:
        """A Human edits or recalls what they said in one of the profile's own conversations."""
        message = self._posts.message(message_id)
        if message.actor != actor or message.placed:
            raise Refused(
                "not-the-author", f"{message_id} was not sent here by {actor.id!r}, so they cannot change it."
            )
        if self.events.is_recalled(message.id):
            raise Refused("recalled", f"{message_id} has been recalled, and cannot be changed again.")
        return f"{ids.EVENT}{self.revise(message, kind, text).id}"

    def revise(
        self, message: SourceEvent, kind: RevisionKind, text: str, placed: float = 0.0, *, mentioned: bool = False
    ) -> SourceEvent:
        """Store a revision. One that a later revision has already overtaken is kept, and gets no attention."""
        previous = self.events.latest_revision(message.id)
        revision = self.events.add(
            Kind.REVISION,
            message.bot,
            message.actor,
            text,
            Provenance(message.id, message.id, message.chain, message.hops),
            conversation=message.conversation,
            placed=placed,
            about=message.id,
            label=kind,
        )
        if self.events.latest_revision(message.id) == revision:
            bots = self._conversations.bots_in(message.conversation or 0)
            self._inbox.revise(message, revision, previous.id if previous else None, bots, mentioned=mentioned)
        return revision
