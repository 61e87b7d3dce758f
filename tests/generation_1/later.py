"""The life that the kept profile `team` has in this release: a Host, its agents, and a Human who sees the work out."""

import asyncio
import copy
from contextlib import asynccontextmanager

from attrs import define, field, frozen

from botharness import Fact, LocalEngine, ModelAgent
from tests.engines.model.scripted_app import client
from tests.engines.model_server import ModelServer

from . import agents, kept


@frozen
class Seen:
    """An item as an agent was given it: when, in which turn, and with what `turn.state`."""

    item: object
    at: float
    turn: object
    state: dict


@define
class Life:
    harness: object
    server: ModelServer
    desks: dict = field(factory=agents.desks)
    seen: list = field(factory=list)
    read: dict | None = None
    unhurried: asyncio.Event = field(factory=asyncio.Event)
    """An Assignment that was asked to work slowly waits for this."""

    @property
    def host(self):
        return self.harness.host

    def given(self, text):
        """The one time that an agent was given this text."""
        [seen] = [seen for seen in self.seen if seen.item.text == text]
        return seen

    async def run_on(self):
        """Let each stored timer ring, and all come to rest."""
        await self.harness.advance(60)
        self.unhurried.set()
        await self.harness.settle()

    async def see_it_out(self):
        """Wake each bot, retry each repair, and answer each ask."""
        for bot in await self.host.bots():
            await self.host.send_dm(bot, "Catch up", sender="kim")
        await self.harness.settle()
        for repair in await self.host.repairs():
            await self.host.retry_repair(repair.id, actor="kim")
            await self.harness.settle()
        for ask in await self.host.open_asks():
            await self.host.answer(ask.id, "teal", sender="kim")
            await self.harness.settle()

    async def facts(self):
        """Every Source Event, old and new. An event that reaches no bot marks the journal's end."""
        end, items = await self.host.emit("test", "That was all", bots=[]), []
        async for line in self.host.watch(after=0):
            if isinstance(line, Fact) and line.item.id == end:
                break
            if isinstance(line, Fact):
                items.append(line.item)
        return items

    def watching(self, agent, model):
        async def watched(turn):
            now = self.harness.clock.now()
            self.seen += [Seen(item, now, turn, copy.deepcopy(turn.state)) for item in turn.items]
            if turn.items[-1].text.endswith("slowly"):
                await self.unhurried.wait()
            return await (model if turn.bot in ("mia", "max") else agent)(turn)

        return watched


@asynccontextmanager
async def living(profile, *, reading=False):
    """A Host on the profile, from the moment of its crash. With `reading`, all is first read back into `read`."""
    was = kept.expected()["team"]

    async def prepare(host):
        if reading:
            life.read = await kept.read_back(host, was["stored"])
        for name, desk in life.desks.items():
            desk.posted += [None] * len(was["posted"][name])  # It numbers its messages by these.
            await host.connect(desk, bot="oda")

    def engine():
        return LocalEngine(
            orchestrator=life.watching(agents.orchestrator, model), assignment=life.watching(agents.assignment, model)
        )

    async with (
        ModelServer(agents.model) as server,
        ModelAgent(client(server.url)) as model,
        kept.harness_at(profile, was["at"]) as harness,
    ):
        life = Life(harness, server)
        await harness.open(engine=engine, prepare=prepare)
        yield life
