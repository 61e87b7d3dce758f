"""The input of a chat: messages for the bot, and commands such as /status."""

import re

from attrs import frozen

from ...errors import Refused
from ...host import Host
from .feed import Feed, one_line
from .terminal import Terminal

_NAMES = ("status", "answer", "stop", "retry", "dismiss", "revoke", "wait", "help", "quit")
# "/etc/hosts is wrong" is a message. So is anything after a second slash, less the first.
_COMMAND = re.compile(r"/([A-Za-z?]*)(?:\s+(.*))?", re.DOTALL)
_EVENT_ID = re.compile(r"(e\d+)(?:\s+(.*))?", re.DOTALL)


@frozen
class ChatCommands:
    """The handler of each line that the Human enters, with a method for each command."""

    _host: Host
    _bot: str
    _human: str
    _terminal: Terminal
    _feed: Feed

    async def welcome(self) -> None:
        self._terminal.note(f"Talking to {self._bot}, kept in {self._host.folder}. /help lists the commands.")
        await self._show_unfinished()

    async def handle(self, line: str) -> bool:
        """Act on one line, and return False if the Human is leaving."""
        command = _COMMAND.fullmatch(line := line.strip())
        try:
            if command and command[1].lower() in ("quit", "exit"):
                return False
            if command and command[1].lower() in _NAMES:
                await getattr(self, command[1].lower())(command[2] or "")
            elif command:
                self._terminal.problem(
                    f"There is no /{command[1]}. /help lists the commands; // starts a message with /."
                )
            elif line:
                await self._host.send_dm(self._bot, line[1:] if line.startswith("//") else line, sender=self._human)
        except Refused as refusal:
            self._terminal.problem(refusal.message)
        return True

    async def status(self, _: str) -> None:
        await self._feed.caught_up()
        if not await self._show_unfinished():
            self._terminal.note("No Assignment is active, and nothing waits for you.")

    async def answer(self, rest: str) -> None:
        named = _EVENT_ID.fullmatch(rest)
        id, text = (named[1], named[2]) if named else ("", rest)
        if not text:
            raise Refused("invalid-arguments", "Give the answer too: /answer [ID] TEXT")
        asks = [ask.id for ask in await self._host.open_asks(self._bot)]
        await self._host.answer(id or _only(asks, "open ask"), text, sender=self._human)

    async def stop(self, id: str) -> None:
        active = [row.session_id for row in (await self._host.assignments(self._bot)).items]
        await self._host.stop_assignment(self._bot, id or _only(active, "active Assignment"), actor=self._human)

    async def retry(self, id: str) -> None:
        await self._host.retry_repair(id or await self._only_repair(), actor=self._human)

    async def dismiss(self, id: str) -> None:
        await self._host.dismiss_repair(id or await self._only_repair(), actor=self._human)
        self._terminal.note("Dismissed.")

    async def revoke(self, id: str) -> None:
        grants = [grant.id for grant in await self._host.workspaces(self._bot)]
        await self._host.revoke_workspace(id or _only(grants, "Workspace"), actor=self._human)
        self._terminal.note("Revoked.")

    async def wait(self, _: str) -> None:
        await self._host.idle()
        await self._feed.caught_up()

    async def help(self, _: str) -> None:
        self._terminal.note(_HELP)

    async def _only_repair(self) -> str:
        return _only([repair.id for repair in await self._host.repairs() if repair.bot == self._bot], "failure")

    async def _show_unfinished(self) -> bool:
        for grant in await self._host.workspaces(self._bot):
            rights = ["read", *(right for right in _RIGHTS if getattr(grant, right))]
            self._terminal.note(f"Workspace {grant.id}: {grant.folder} ({', '.join(rights).replace('_', ' ')})")
        page = await self._host.assignments(self._bot)
        for row in page.items:
            self._terminal.note(one_line(row.purpose), label=f"* {row.session_id} is {row.liveness}:")
        if page.cursor:
            self._terminal.note("Older Assignments are not listed.")
        for ask in await self._host.open_asks(self._bot):
            self._feed.show_ask(ask)
        repairs = [repair for repair in await self._host.repairs() if repair.bot == self._bot]
        for repair in repairs:
            self._feed.show_repair(repair)
        return bool(page.items or repairs)


_RIGHTS = ("write", "shell", "network", "unconfined_shell")
_HELP = """Type to talk, also while the bot works. Leave out an ID if there is only one.
/status            Assignments, open asks and failures
/answer [ID] TEXT  answer an Assignment's ask yourself
/stop [ID]         stop an Assignment for good
/retry [ID]        try again what failed; /dismiss [ID] gives it up
/revoke [ID]       take a Workspace away
/wait              read no more input until the bot is at rest
/quit              leave, as Ctrl-D does; nothing is lost"""


def _only(ids: list[str], what: str) -> str:
    if len(ids) != 1:
        message = f"There is more than one {what}. Name one of {', '.join(ids)}." if ids else f"There is no {what}."
        raise Refused("invalid-arguments", message)
    return ids[0]
