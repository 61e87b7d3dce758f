"""The demo's terminal: the journal, a line at a time. It is given only `Text`, so no name is read as markup."""

import asyncio
import io
import sys
from collections.abc import AsyncIterator

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ... import ActorKind, Ask, Fact, Message, Notice, Report, Request, Transition

_PACE_SECONDS = 0.06
_OUTLINE = ("liveness", "ask")


class Screen:
    """A printer of headings and journal lines."""

    def __init__(self, *, everything: bool) -> None:
        self.seen = 0
        """The `seq` of the last journal line, from which the next Host's watch goes on."""
        self._everything = everything
        self._console = Console()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # Its encoding may lack a character of some file's name.

    def heading(self, text: str) -> None:
        self._console.print()
        self._console.rule(Text(text, "bold"), align="left", style="dim")

    async def follow(self, journal: AsyncIterator[Fact | Transition]) -> None:
        async for line in journal:
            self.seen = line.seq
            cells = _said(line) if isinstance(line, Fact) else self._moved(line)
            if cells:
                row = Table.grid(Column(width=13, justify="right"), Column(overflow="fold"), padding=(0, 0, 0, 2))
                row.add_row(*cells)
                self._console.print(row)
                if self._console.is_terminal:
                    await asyncio.sleep(_PACE_SECONDS)  # For the eye. The Host does not wait for a watcher.

    def _moved(self, move: Transition) -> tuple[Text, Text] | None:
        if not self._everything and (move.machine not in _OUTLINE or move.source == move.dest):
            return None
        return Text(), Text(f"{move.machine} {move.subject_id}: {move.source} → {move.dest} ({move.trigger})", "dim")


def _said(fact: Fact) -> tuple[Text, Text] | None:
    match item := fact.item:
        case Message():
            colour = "green" if item.actor.kind == ActorKind.HUMAN else "cyan"
            return Text(item.sender, f"bold {colour}"), Text(item.text, "bold")
        case Request(answer_to=None):
            return Text(f"{fact.bot} assigns", "cyan"), Text(item.text)
        case Request():
            return Text(f"{item.actor.id} answer", "bold green"), Text(item.text, "bold")
        case Ask():
            return Text(f"{item.session_id} asks", "bold yellow"), Text(item.text, "yellow")
        case Report():
            return Text(f"{item.session_id} reports", "magenta"), Text(item.text)
        case Notice(kind=kind) if kind != "settled":
            return Text(f"{item.session_id} {kind}", "red"), Text(item.text)
    return None
