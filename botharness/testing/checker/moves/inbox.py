"""The Bot Inbox and its Orchestrator: messages, Attention Decisions, and what Humans change about a bot."""

from collections.abc import Iterator

from ....kernel.bots import Scoping
from ....modules.inbox.policy import Source, Wake
from ....modules.messaging.posts import Post
from ....tools import InboxDecide, InboxList, InboxRead, Reply
from ....values.items import Attachment
from ..jobs import NamedJob
from ..steps import move
from ..world import MODEL, SAM, World
from .assignments import causes

BOTS = ("ada", "bob")
FLOOD = 22
_UNUSUAL = {
    "long": Post(SAM, "." * 32_000),
    "huge": Post(SAM, "." * 64_001),
    "attached": Post(SAM, "See this", (Attachment("0a", "plan.txt", "text/plain", 4),)),
}
_DECISIONS = ("handled", "ignored", "deferred", "deferred capacity")


def _items(world: World) -> Iterator[str]:
    """Each Orchestrator in a turn, with each item of that turn and each that is unfinished in its Inbox."""
    for name, session in world.turns(assignment=False):
        bot = world.bot_of(session)
        waiting = [world.name(row.id) for row in world.db.admissions.values() if row.bot == bot and row.lane]
        yield from (f"{name} {item}" for item in dict.fromkeys([*map(world.name, session.items), *waiting]))


def _policies(world: World) -> list[str]:
    return [f"{bot} {source} {wake}" for bot in world.bots() for source in Source for wake in (*Wake, "default")]


class InboxMoves(World):
    """The moves of the Inbox and of bots."""

    @move(lambda world: world.bots(), weight=2)
    def dm(self, bot: str) -> None:
        """A Human sends {bot} a message."""
        self.command("posts.send_dm", bot, Post(SAM, "Paint the shed"))

    @move(lambda world: [f"{bot} {kind}" for bot in world.bots() for kind in _UNUSUAL], weight=0.15)
    def odd_dm(self, bot: str, kind: str) -> None:
        """A Human sends {bot} a message that is {kind}."""
        self.command("posts.send_dm", bot, _UNUSUAL[kind])

    @move(lambda world: world.bots() if len(world.db.admissions) < FLOOD else [], weight=0.02)
    def flood(self, bot: str) -> None:
        """In one commit, a Human sends {bot} more messages than a turn takes."""
        self.submit(*[NamedJob("posts.send_dm", (bot, Post(SAM, "Paint")), awaited=True, actor=SAM.id)] * FLOOD)

    @move(lambda world: [f"{bot} {text}" for bot in world.bots() for text in ("shed", "fence")], weight=0.3)
    def keyed_dm(self, bot: str, text: str) -> None:
        """A Human sends {bot} the message "{text}", always under the same idempotency key."""
        self.command("posts.send_dm", bot, Post(SAM, text, key="key"))

    @move(causes, weight=1.5)
    def reply(self, bot: str, item: str) -> None:
        """{bot} replies to {item}."""
        self.call(self.session(bot), Reply(self.event_id(item), "Done"))

    @move(_items, weight=1.5)
    def read(self, bot: str, item: str) -> None:
        """{bot} reads {item}."""
        self.call(self.session(bot), InboxRead(self.event_id(item)))

    @move(lambda world: [f"{item} {decision}" for item in _items(world) for decision in _DECISIONS], weight=2.5)
    def decide(self, bot: str, item: str, decision: str, until: str = "") -> None:
        """{bot} marks {item} {decision}[ until {until}]."""
        self.call(self.session(bot), InboxDecide(self.event_id(item), decision, until or None))

    @move(lambda world: [name for name, _ in world.turns(assignment=False)], weight=0.3)
    def list_inbox(self, bot: str) -> None:
        """{bot} lists its Inbox."""
        self.call(self.session(bot), InboxList(limit=2))

    @move(lambda world: world.bots(), weight=0.4)
    def abort(self, bot: str) -> None:
        """A Human aborts the turn of {bot}."""
        self.command("orchestrators.abort_turn", SAM.id, bot)

    @move(lambda world: world.bots(), weight=0.2)
    def renew(self, bot: str) -> None:
        """A Human gives {bot} a new Orchestrator Session."""
        self.command("orchestrators.renew_orchestrator", SAM.id, bot)

    @move(lambda world: world.bots(), weight=0.1)
    def update_bot(self, bot: str) -> None:
        """The application gives {bot} its instructions, which are new the first time."""
        self.command("kernel.update_bot", SAM.id, bot, "Work", None)

    @move(lambda world: world.bots(), weight=0.05)
    def add_again(self, bot: str) -> None:
        """The application adds {bot} again, with a model."""
        self.command("kernel.add_bot", bot, None, MODEL, None)

    @move(_policies, weight=0.2)
    def set_wake(self, bot: str, source: str, wake: str) -> None:
        """A Human sets how {source} wakes {bot}: {wake}."""
        self.command("policy_in_force.set_wake", SAM.id, bot, Source(source), None if wake == "default" else Wake(wake))

    @move(lambda world: world.bots(), weight=0.08)
    def remove_bot(self, bot: str) -> None:
        """A Human removes {bot}."""
        self.command("kernel.remove_bot", SAM.id, bot)

    @move(lambda world: [bot for bot in BOTS if world.state.host == "open" and bot not in world.bots()], weight=0.5)
    def add_bot(self, bot: str) -> None:
        """The application adds {bot}, as a shared bot."""
        self.command("kernel.add_bot", bot, None, None, Scoping.SHARED)
