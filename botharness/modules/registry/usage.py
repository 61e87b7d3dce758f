"""What engines say that Sessions use: tokens and subagents. These are read models, and decide nothing."""

from collections.abc import Iterable
from typing import Literal

from attrs import frozen

from ...engines.protocol import SubagentChanged, TokensUsed
from ...kernel.erasure import Erasure, listed
from ...kernel.module import Module
from ...kernel.retention import IN, Doomed
from ...values.text import clip, well_formed

SCHEMA = """
CREATE TABLE tokens (
    session INTEGER NOT NULL, root INTEGER NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL,
    PRIMARY KEY (session, root)
) STRICT, WITHOUT ROWID;
CREATE INDEX tokens_by_root ON tokens (root);
CREATE TABLE subagents (
    session INTEGER NOT NULL, id TEXT NOT NULL, parent TEXT, label TEXT NOT NULL, running INTEGER NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;
"""


@frozen
class Tokens:
    """A count of the tokens that models read and wrote."""

    input_tokens: int
    output_tokens: int


class Usage(Module):
    """The tables of tokens and subagents."""

    schema = SCHEMA

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("tokens", "root", doomed.roots)
        doomed.delete("tokens", "session", doomed.sessions)
        doomed.delete("subagents", "session", doomed.sessions)

    def forget(self, erasure: Erasure) -> None:
        self.drop_labels(erasure.sessions)

    def drop_labels(self, sessions: Iterable[int]) -> None:
        self.store.all(f"UPDATE subagents SET label = '' WHERE session {IN}", (listed(sessions),))

    def add_tokens(self, session: int, root: int | None, used: TokensUsed) -> None:
        self.store.all(
            "INSERT INTO tokens (session, root, input, output) VALUES (?,?,?,?) ON CONFLICT DO UPDATE"
            " SET input = input + excluded.input, output = output + excluded.output",
            (session, root or 0, used.input_tokens, used.output_tokens),
        )

    def note_subagent(self, session: int, change: SubagentChanged) -> None:
        self.store.all(
            "INSERT INTO subagents (session, id, parent, label, running) VALUES (?,?,?,?,?)"
            " ON CONFLICT DO UPDATE SET running = excluded.running",
            (session, change.subagent_id, change.parent_id, well_formed(clip(change.label, 200)), change.running),
        )

    def end_subagents(self, session: int) -> None:
        self.store.all("UPDATE subagents SET running = 0 WHERE session = ? AND running", (session,))

    def of_session(self, session: int) -> Tokens:
        return self._tokens("session", session)

    def of_root(self, root: int) -> Tokens:
        return self._tokens("root", root)

    def subagents(self, session: int) -> tuple[int, int]:
        """How many it has had, and how many are running."""
        [(total, running)] = self.store.all("SELECT count(), sum(running) FROM subagents WHERE session = ?", (session,))
        return total, running or 0

    def list_subagents(self, session: int, limit: int) -> list[tuple[str, str | None, str, int]]:
        """The id, parent and label of each, and whether it runs. Those that run come first."""
        sql = "SELECT id, parent, label, running FROM subagents WHERE session = ? ORDER BY running DESC, id LIMIT ?"
        return self.store.all(sql, (session, limit))

    def top(self, by: Literal["session", "root"], limit: int) -> list[tuple[int, int, int]]:
        """The Sessions or roots that took the most, each with its input and output tokens."""
        sql = f"SELECT {by}, sum(input), sum(output) FROM tokens WHERE {by} GROUP BY 1"
        return self.store.all(f"{sql} ORDER BY sum(input) + sum(output) DESC LIMIT ?", (limit,))

    def by_role(self) -> list[tuple[int, str, int, int]]:
        """The input and output tokens of each bot and role, the most first."""
        return self.store.all(
            "SELECT bot, role, sum(input), sum(output) FROM tokens JOIN sessions ON sessions.id = session"
            " GROUP BY 1, 2 ORDER BY sum(input) + sum(output) DESC"
        )

    def _tokens(self, column: str, id: int) -> Tokens:
        [(input, output)] = self.store.all(f"SELECT sum(input), sum(output) FROM tokens WHERE {column} = ?", (id,))
        return Tokens(input or 0, output or 0)
