"""Workspace Grants. The application or a Human makes and revokes them; a model can only name one."""

from pathlib import Path
from typing import Any

from ...errors import Refused
from ...kernel.bots import Bot
from ...kernel.erasure import Erasure, listed
from ...kernel.module import Module
from ...kernel.retention import IN
from ...values import ids
from ...values.sessions import WorkspaceGrant
from ...values.text import clip

_COLUMNS = "bot, folder, write, shell, network, unconfined_shell, conversation"
_IN_FORCE = f"CREATE UNIQUE INDEX grants_in_force ON grants ({_COLUMNS}) WHERE NOT revoked;"
_SELECT = f"SELECT id, {_COLUMNS} FROM grants"

# Conversation 0 stands for every conversation.
SCHEMA = f"""
CREATE TABLE grants (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, folder TEXT NOT NULL, write INTEGER NOT NULL,
    shell INTEGER NOT NULL, network INTEGER NOT NULL, unconfined_shell INTEGER NOT NULL,
    revoked INTEGER NOT NULL DEFAULT 0, conversation INTEGER NOT NULL DEFAULT 0
) STRICT;
{_IN_FORCE}
"""
MIGRATIONS = (
    f"ALTER TABLE grants ADD COLUMN conversation INTEGER NOT NULL DEFAULT 0; DROP INDEX grants_in_force; {_IN_FORCE}",
)


class Grants(Module):
    """The table of Workspace Grants."""

    schema = SCHEMA
    migrations = MIGRATIONS
    numbered = ("grants",)

    def bot_removed(self, actor: str, bot: Bot) -> None:
        for grant in self.in_force(bot.id):
            self.revoke(actor, grant.id)

    def plan_forget(self, erasure: Erasure) -> None:
        sql = f"SELECT DISTINCT folder FROM grants WHERE conversation {IN}"
        for (folder,) in self.store.all(sql, (listed(erasure.conversations),)):
            erasure.names.add(folder)
            erasure.unreached.append(f"The files in {folder}, which was granted to their conversation.")
        if erasure.events and self.store.all("SELECT 1 FROM grants WHERE NOT conversation LIMIT 1"):
            erasure.unreached.append("Files that Assignments wrote in Workspaces.")

    def forget(self, erasure: Erasure) -> None:
        """End the grants that served only them. Such a folder is often named after its person."""
        sql = f"UPDATE grants SET revoked = 1, folder = '' WHERE conversation {IN}"
        self.store.all(sql, (listed(erasure.conversations),))

    def grant(
        self, actor: str, bot: int, folder: str, rights: tuple[bool, bool, bool, bool], conversation: int = 0
    ) -> WorkspaceGrant:
        """`rights` is write, shell, network and unconfined shell. The same grant twice is one grant."""
        values = (bot, folder, *rights, conversation)
        sql = f"INSERT OR IGNORE INTO grants (id, {_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)"
        is_new = self.store.writes(sql, (self.store.next_id(), *values))
        [row] = self.store.all(f"{_SELECT} WHERE ({_COLUMNS}) = (?,?,?,?,?,?,?) AND NOT revoked", values)
        if is_new:
            self.audit(actor, "grant_workspace", repr(self._value(row)))
        return self._value(row)

    def revoke(self, actor: str, grant_id: str) -> None:
        if not self.store.all(
            "UPDATE grants SET revoked = 1 WHERE id = ? RETURNING 1", (ids.number(ids.GRANT, grant_id),)
        ):
            raise Refused("not-found", f"There is no Workspace Grant {clip(grant_id, 80)!r}. List the grants.")
        self.audit(actor, "revoke_workspace", grant_id)

    def in_force(self, bot: int, home: int | None = None) -> tuple[WorkspaceGrant, ...]:
        """A bot's grants: all of them, or those that work which began in this conversation may use."""
        sql = f"{_SELECT} WHERE bot = ?1 AND NOT revoked AND (?2 IS NULL OR conversation IN (0, ?2)) ORDER BY id"
        return tuple(map(self._value, self.store.all(sql, (bot, home))))

    def named(self, bot: int, home: int, name: str) -> int:
        """The grant in force for this conversation with this id or, if only one has it, this folder."""
        grants = self.in_force(bot, home)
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
        id, bot, folder, write, shell, network, unconfined_shell, conversation = row
        return WorkspaceGrant(
            id=f"{ids.GRANT}{id}",
            bot=self.bots[bot].name,
            folder=Path(folder),
            write=bool(write),
            shell=bool(shell),
            network=bool(network),
            unconfined_shell=bool(unconfined_shell),
            conversation=ids.public(ids.CONVERSATION, conversation or None),
        )
