"""Workspace Grants and Memory, as far as the kernel has a say: who may use them. No file is touched."""

from pathlib import Path

from ....memory import MemoryRepository
from ....tools import MemoryRead, MemoryWrite, ReadArtifact
from ....values import ids
from ..snapshots import number
from ..steps import move
from ..world import SAM, World
from .assignments import ARTIFACT, causes


def _in_force(world: World) -> list[str]:
    return [world.name(row.id) for row in world.db.grants.values() if world.bots() and not row.revoked]


def _personas(world: World) -> list[str]:
    names = [
        name for name, session in world.sessions() if not session.is_assignment and world.db.memories and world.bots()
    ]
    return [f"{name} {text}" for name in names for text in ("kind", "curt")]


class GrantMoves(World):
    """The moves of Workspace Grants and Memory."""

    @move(lambda world: world.bots(), weight=0.15)
    def grant_workspace(self, bot: str) -> None:
        """A Human grants {bot} a Workspace, which its creates will name from now on."""
        self.command("grants.grant", SAM.id, self.db.bot(bot).id, "shed", (True, False, bot == "ada", False))

    @move(_in_force, weight=0.1)
    def revoke_workspace(self, grant: str) -> None:
        """A Human revokes the Workspace Grant {grant}."""
        self.command("grants.revoke", SAM.id, f"{ids.GRANT}{self.db.named('grants', grant).id}")

    @move(lambda world: causes(world) if world.db.grants else (), weight=1)
    def read_artifact(self, bot: str, item: str) -> None:
        """{bot} reads the artifact of {item}."""
        self.call(self.session(bot), ReadArtifact(self.event_id(item), ARTIFACT))

    @move(lambda world: world.bots(), weight=0.2)
    def attach_memory(self, bot: str) -> None:
        """The application attaches a Memory Repository to {bot}."""
        self.command("memories.attach", SAM.id, bot, MemoryRepository(bot, Path(bot)))

    @move(lambda world: world.bots() if world.db.memories else [], weight=0.05)
    def detach_memory(self, bot: str) -> None:
        """The application detaches the Memory of {bot}."""
        self.command("memories.detach", SAM.id, bot)

    @move(_personas, weight=0.1)
    def freeze_persona(self, bot: str, text: str) -> None:
        """The Host reads the persona of {bot} from its Memory: {text}."""
        self.command("memories.freeze_persona", number(self.session(bot).id), text)

    @move(lambda world: [name for name, _ in world.turns() if world.db.memories], weight=1)
    def write_memory(self, who: str) -> None:
        """{who} writes to Memory."""
        self.call(self.session(who), MemoryWrite("notes.md", "Blue"))

    @move(lambda world: [name for name, _ in world.turns() if world.db.memories], weight=0.2)
    def read_memory(self, who: str) -> None:
        """{who} reads its Memory."""
        self.call(self.session(who), MemoryRead("notes.md"))
