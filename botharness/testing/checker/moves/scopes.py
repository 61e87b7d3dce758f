"""Scopes: a second person, a change of a bot's scope, and a crowd that leaves room for one turn."""

from ....kernel.bots import Scoping
from ....modules.messaging.posts import Post
from ....modules.orchestrator.runtime import Orchestrators
from ..steps import move
from ..world import KIM, SAM, World


class ScopeMoves(World):
    """The moves that bring about several scopes, and a queue of them."""

    @move(lambda world: world.bots(), weight=1)
    def dm_from_kim(self, bot: str) -> None:
        """Another Human, who is in no Channel, sends {bot} a message."""
        self.command("posts.send_dm", bot, Post(KIM, "Paint the fence"))

    @move(lambda world: world.bots(), weight=0.6)
    def rescope(self, bot: str) -> None:
        """A Human changes the scope of {bot}, from shared to conversation or back."""
        [scoping] = (each for each in Scoping if each != self.db.bot(bot).scoping)
        self.command("kernel.set_scope", SAM.id, bot, scoping)

    @move(lambda world: world.bots(), weight=0.1)
    def grant_to_sam(self, bot: str) -> None:
        """A Human grants {bot} a Workspace for the first conversation alone."""
        home = next(iter(self.db.conversations), 0)
        self.command("grants.grant", SAM.id, self.db.bot(bot).id, "loft", (True, False, False, False), home)

    @move(lambda world: [""] if world.bots() and world.kernel[Orchestrators].max_turns > 1 else [], weight=0.3)
    def crowd(self) -> None:
        """Skip ahead: a crowd has taken every turn but one, until the Host stops."""
        self.kernel[Orchestrators].max_turns = 1
