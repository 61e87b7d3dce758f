"""Cross-posts: what one scope of a bot says in the conversation of another. It is all that passes between the two."""

from ...kernel.erasure import Erasure, listed
from ...kernel.events import Kind, SourceEvent, as_message
from ...kernel.module import Module
from ...kernel.retention import IN, Doomed
from ...values.items import Message

MAX_SHOWN = 20
"""How many a turn is shown, of those that its scope has not yet seen. The older ones are in the conversation."""

SCHEMA = """
CREATE TABLE cross_posts (
    event INTEGER PRIMARY KEY, bot INTEGER NOT NULL, scope INTEGER NOT NULL, ask INTEGER
) STRICT;
CREATE INDEX cross_posts_by_scope ON cross_posts (bot, scope);
CREATE INDEX cross_posts_by_ask ON cross_posts (ask) WHERE ask IS NOT NULL;
"""


class CrossPosts(Module):
    """The table of those messages, each with the scope that it went to, and the ask that it passes on, if any."""

    schema = SCHEMA
    migrations = (SCHEMA,)

    def add(self, message: SourceEvent, about: SourceEvent | None) -> None:
        """Make a message part of its conversation's history. If it is `about` an ask, it passes that on."""
        ask = about.id if about and about.kind == Kind.ASK else None
        sql = "INSERT INTO cross_posts (event, bot, scope, ask) VALUES (?,?,?,?)"
        self.store.all(sql, (message.id, message.bot, message.conversation, ask))

    def since(self, bot: int, scope: int, after: int) -> tuple[Message, ...]:
        """The latest that went to a scope after this id, oldest first."""
        sql = "SELECT event FROM cross_posts WHERE bot = ? AND scope = ? AND event > ? ORDER BY event DESC LIMIT ?"
        return tuple(map(as_message, reversed(self.events.find(sql, (bot, scope, after, MAX_SHOWN))))) if scope else ()

    def passed_on(self, ask: int, bot: int, scope: int) -> bool:
        """Whether an ask was passed on to this scope, which may then answer it."""
        return bool(
            self.store.all("SELECT 1 FROM cross_posts WHERE ask = ? AND +bot = ? AND +scope = ?", (ask, bot, scope))
        )

    def asks(self, bot: int, scope: int) -> list[int]:
        """The asks that were passed on to a scope, open or not."""
        sql = "SELECT DISTINCT ask FROM cross_posts WHERE bot = ? AND scope = ? AND ask IS NOT NULL"
        return [ask for (ask,) in self.store.all(sql, (bot, scope))]

    def plan_forget(self, erasure: Erasure) -> None:
        sql = f"SELECT bot, scope FROM cross_posts WHERE event {IN} AND ask IS NOT NULL"
        erasure.scopes.update(self.store.all(sql, (listed(erasure.events),)))

    def forget(self, erasure: Erasure) -> None:
        self.store.all(f"DELETE FROM cross_posts WHERE event {IN}", (listed(erasure.events),))

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("cross_posts", "event", doomed.events)
