"""The output of a chat: what happens to the bot, shown as it is committed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Self

from ...errors import Refused
from ...host import Host
from ...kernel.journal import Fact, Transition
from ...kernel.repairs import Repair
from ...machines.admission import Standing
from ...machines.delivery import REFUSED, UNCERTAIN
from ...machines.liveness import HOLDS_SLOT
from ...machines.orchestrator import Phase
from ...profile import Reader
from ...values.items import ActorKind, Ask, Message, Notice, Report
from ...values.text import clip
from .terminal import Terminal

SHOWN_MESSAGES = 10
"""How much of the earlier conversation is shown again."""

_BEFORE_A_REPAIR = (Phase.IDLE, Standing.NEEDS_REPAIR, Standing.HALTED, REFUSED, UNCERTAIN)


class Feed:
    """A follower of the Host's journal, which shows one bot's messages, Assignments and failures."""

    def __init__(self, host: Host, bot: str, human: str, terminal: Terminal) -> None:
        self.has_failed = False
        """Whether anything came to need repair in this chat."""
        self._host = host
        self._bot = bot
        self._human = human
        self._terminal = terminal
        self._thinking: set[str] = set()
        self._working: set[str] = set()
        self._concluded: set[str] = set()
        self._repairs: set[str] = set()
        self._asks = 0
        self._replayed: set[str] = set()
        self._progress = asyncio.Event()

    async def __aenter__(self) -> Self:
        with closing(Reader(self._host.folder)) as reader, reader.snapshot() as kernel:
            self._seen, paused = kernel.journal.end(), kernel.is_paused()
        if paused:
            raise Refused("paused", "This profile was restored from a backup. Look it over with `botharness resume`.")
        for message in await self._host.read_dm(self._bot, self._human, limit=SHOWN_MESSAGES):
            self._replayed.add(message.id)
            self._terminal.message(message.sender, message.text)
        rows = (await self._host.assignments(self._bot)).items
        self._working = {row.session_id for row in rows if row.liveness in HOLDS_SLOT}
        self._asks = len(await self._host.open_asks(self._bot))
        self._task = asyncio.create_task(self._follow(self._host.watch(self._seen)))
        self._task.add_done_callback(lambda _: self._progress.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.caught_up()
        finally:
            self._task.cancel()

    @property
    def is_busy(self) -> bool:
        return bool(self._thinking or self._working)

    def summary(self) -> str:
        parts = [f"{self._bot} is {'thinking' if self._thinking else 'listening'}"]
        if self._working:
            parts.append(f"working: {' '.join(sorted(self._working))}")
        if self._asks:
            parts.append(f"open asks: {self._asks}")
        return " | ".join([*parts, "/help"])

    async def caught_up(self) -> None:
        """Return once all that is committed has been shown."""
        end = self._journal_end()
        while self._seen < end:
            if self._task.done():
                return self._task.result()
            self._progress.clear()
            await self._progress.wait()
        return None

    def show_ask(self, ask: Ask) -> None:
        text = f"{ask.text}\n(/answer {ask.id} TEXT)"
        self._terminal.note(text, label=f"* {ask.session_id} asks:", colour="yellow")

    def show_repair(self, repair: Repair) -> None:
        self._repairs.add(repair.id)
        self._terminal.problem(f"{repair.text}\n(/retry {repair.id} or /dismiss {repair.id})")

    def _journal_end(self) -> int:
        with closing(Reader(self._host.folder)) as reader, reader.snapshot() as kernel:
            return kernel.journal.end()

    async def _follow(self, lines: AsyncIterator[Fact | Transition]) -> None:
        async for line in lines:
            if line.bot == self._bot:
                if isinstance(line, Fact):
                    await self._show_fact(line)
                else:
                    await self._show_transition(line)
                if isinstance(line.item, Ask) if isinstance(line, Fact) else line.machine == "ask":
                    self._asks = len(await self._host.open_asks(self._bot))
                self._terminal.redraw()
            self._seen = line.seq
            self._progress.set()

    async def _show_fact(self, fact: Fact) -> None:
        item = fact.item
        if isinstance(item, Ask) or (isinstance(item, Report) and item.state in ("completed", "failed")):
            self._concluded.add(item.session_id)
        match item:
            case Message() if item.actor.kind is ActorKind.BOT and item.id not in self._replayed:
                ours = [last.conversation_id for last in await self._host.read_dm(self._bot, self._human, limit=1)]
                place = "" if item.conversation_id in ours else f", in {item.channel or 'another DM'}"
                self._terminal.message(item.sender + place, item.text)
            case Ask():
                self.show_ask(item)
            case Report():
                files = f"\nFiles: {', '.join(item.artifacts)}" if item.artifacts else ""
                self._terminal.note(item.preview + files, label=f"* {item.session_id} {item.state}:")
            # The Host also records, for the journal alone, that a turn has settled after its report.
            case Notice() if item.session_id not in self._concluded:
                self._terminal.note(item.preview, label=f"* {item.session_id} {item.kind}:")

    async def _show_transition(self, move: Transition) -> None:
        if move.machine == "orchestrator":
            if move.dest in (Phase.IDLE, Phase.RETIRED):
                self._thinking.discard(move.subject_id)
            else:
                self._thinking.add(move.subject_id)
        elif move.machine == "liveness":
            await self._show_liveness(move)
        if move.trigger == "retry":
            self._repairs.discard(move.subject_id)
        if move.dest in _BEFORE_A_REPAIR:
            for repair in await self._host.repairs():
                if repair.bot == self._bot and repair.id not in self._repairs:
                    self.has_failed = True
                    self.show_repair(repair)

    async def _show_liveness(self, move: Transition) -> None:
        id = move.subject_id
        if move.trigger in ("start_turn", "stop"):
            self._concluded.discard(id)
        if move.dest not in HOLDS_SLOT:
            self._working.discard(id)
        elif move.source not in HOLDS_SLOT:
            self._working.add(id)
            rows = (await self._host.assignments(self._bot, history=True)).items
            purpose = next((row.purpose for row in rows if row.session_id == id), "")
            verb = "started" if move.trigger == "create" else "resumed"
            self._terminal.note(one_line(purpose), label=f"* {id} {verb}:")


def one_line(text: str) -> str:
    return clip(" ".join(text[:1000].split()), 160)
