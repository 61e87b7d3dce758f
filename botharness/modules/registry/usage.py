"""What engines say that Sessions use: tokens and subagents. These are read models, and decide nothing."""

from attrs import frozen

from ...engines.protocol import SubagentChanged, TokensUsed
from ...store.store import Store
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
    input_tokens: int
    output_tokens: int


class Usage:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add_tokens(self, session: int, root: int | None, used: TokensUsed) -> None:
        self._store.all(
            "INSERT INTO tokens VALUES (?,?,?,?) ON CONFLICT DO UPDATE"
            " SET input = input + excluded.input, output = output + excluded.output",
            (session, root or 0, used.input_tokens, used.output_tokens),
        )

    def note_subagent(self, session: int, change: SubagentChanged) -> None:
        self._store.all(
            "INSERT INTO subagents VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE SET running = excluded.running",
            (session, change.subagent_id, change.parent_id, well_formed(clip(change.label, 200)), change.running),
        )

    def end_subagents(self, session: int) -> None:
        self._store.all("UPDATE subagents SET running = 0 WHERE session = ? AND running", (session,))

    def of_session(self, session: int) -> Tokens:
        return self._tokens("session", session)

    def of_root(self, root: int) -> Tokens:
        return self._tokens("root", root)

    def subagents(self, session: int) -> tuple[int, int]:
        """How many it has had, and how many are running."""
        [(total, running)] = self._store.all(
            "SELECT count(), sum(running) FROM subagents WHERE session = ?", (session,)
        )
        return total, running or 0

    def _tokens(self, column: str, id: int) -> Tokens:
        [(input, output)] = self._store.all(f"SELECT sum(input), sum(output) FROM tokens WHERE {column} = ?", (id,))
        return Tokens(input or 0, output or 0)
