"""Workspace Grants. The application or a Human makes and revokes them; a model can only name one."""

from pathlib import Path
from typing import Any

from ...errors import Refused
from ...kernel.bots import Bot
from ...kernel.module import Module
from ...values import ids
from ...values.sessions import WorkspaceGrant
from ...values.text import clip

SCHEMA = """
CREATE TABLE grants (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, folder TEXT NOT NULL, write INTEGER NOT NULL,
    shell INTEGER NOT NULL, network INTEGER NOT NULL, unconfined_shell INTEGER NOT NULL,
    revoked INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX grants_in_force ON grants (bot, folder, write, shell, network, unconfined_shell) WHERE NOT revoked;
"""

_SELECT = "SELECT id, bot, folder, write, shell, network, unconfined_shell FROM grants"


class Grants(Module):
    """The table of Workspace Grants."""

    schema = SCHEMA
    numbered = ("grants",)

    def bot_removed(self, actor: str, bot: Bot) -> None:
        for grant in self.in_force(bot.id):
            self.revoke(actor, grant.id)

    def grant(self, actor: str, bot: int, folder: str, rights: tuple[bool, bool, bool, bool]) -> WorkspaceGrant:
        """`rights` is write, shell, network and unconfined shell. The same grant twice is one grant."""
        is_new = self.store.writes(
            "INSERT OR IGNORE INTO grants (id, bot, folder, write, shell, network, unconfined_shell)"
            " VALUES (?,?,?,?,?,?,?)",
            (self.store.next_id(), bot, folder, *rights),
        )
        [row] = self.store.all(
            f"{_SELECT} WHERE (bot, folder, write, shell, network, unconfined_shell) = (?,?,?,?,?,?) AND NOT revoked",
            (bot, folder, *rights),
        )
        if is_new:
            self.audit(actor, "grant_workspace", repr(self._value(row)))
        return self._value(row)

    def revoke(self, actor: str, grant_id: str) -> None:
        if not self.store.all(
            "UPDATE grants SET revoked = 1 WHERE id = ? RETURNING 1", (ids.number(ids.GRANT, grant_id),)
        ):
            raise Refused("not-found", f"There is no Workspace Grant {clip(grant_id, 80)!r}. List the grants.")
        self.audit(actor, "revoke_workspace", grant_id)

    def in_force(self, bot: int) -> tuple[WorkspaceGrant, ...]:
        return tuple(map(self._value, self.store.all(f"{_SELECT} WHERE bot = ? AND NOT revoked ORDER BY id", (bot,))))

    def named(self, bot: int, name: str) -> int:
        """The grant in force with this id or, if only one has it, this folder."""
        grants = self.in_force(bot)
        matches = [grant for grant in grants if name in (grant.id, str(grant.folder))]
        if len(matches) != 1:
            choices = (
                ", ".join(f"{grant.id} ({grant.folder})" for grant in grants[:20])
                or "none. Leave out `workspace`, or ask a Human"
            )
            raise Refused("grant-required", f"{clip(name, 200)!r} does not name one Workspace Grant. Yours: {choices}.")
        return ids.number(ids.GRANT, matches[0].id)

    def folder(self, id: int | None) -> Path:
        """The folder of a grant that is still in force."""
        folder = self.store.value("SELECT folder FROM grants WHERE id = ? AND NOT revoked", (id,))
        if folder is None:
            raise Refused("grant-required", "That Assignment has no Workspace Grant in force. A Human can grant one.")
        return Path(folder)

    def __getitem__(self, id: int) -> WorkspaceGrant:
        return self._value(self.store.all(f"{_SELECT} WHERE id = ?", (id,))[0])

    def _value(self, row: tuple[Any, ...]) -> WorkspaceGrant:
        id, bot, folder, write, shell, network, unconfined_shell = row
        return WorkspaceGrant(
            id=f"{ids.GRANT}{id}",
            bot=self.bots[bot].name,
            folder=Path(folder),
            write=bool(write),
            shell=bool(shell),
            network=bool(network),
            unconfined_shell=bool(unconfined_shell),
        )
