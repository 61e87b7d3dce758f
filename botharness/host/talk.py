"""The Host's commands and queries for conversations."""

from collections.abc import AsyncIterator

from ..items import Message
from ..text import checked_int, checked_name, checked_text
from .core import Core

MAX_READ = 10_000


class Talk(Core):
    async def send_dm(self, bot: str, text: str, *, sender: str, idempotency_key: str | None = None) -> str:
        """Send a Human's message to a bot, and return its id once it is durable.

        A key belongs to its bot and sender. Repeated, it returns the first id; with other text it is refused.
        """
        bot, sender, text = checked_name("bot", bot), checked_name("sender", sender), checked_text("text", text)
        key = None if idempotency_key is None else checked_name("idempotency_key", idempotency_key)
        return await self._command(sender, self._kernel.send_dm, bot, sender, text, key)

    async def wait_reply(self, id: str) -> Message:
        """The first reply to a message. Raises `Refused` if it is ignored or needs repair, or the Host closes."""
        return (await self._next_replies(checked_name("id", id), None, 1))[0]

    async def replies(self, id: str) -> AsyncIterator[Message]:
        """Every reply to a message, past and to come. It ends only by raising, as `wait_reply` does."""
        id, after = checked_name("id", id), None
        while True:
            for reply in await self._next_replies(id, after, 100):
                after = reply.id
                yield reply

    async def read_dm(self, bot: str, human: str, limit: int = 100) -> list[Message]:
        """The latest messages between a bot and a Human, oldest first. Viewing is not Observation."""
        bot, human, limit = (
            checked_name("bot", bot),
            checked_name("human", human),
            checked_int("limit", limit, 1, MAX_READ),
        )
        kernel = self._kernel
        return await self._query(lambda: kernel.messaging.read_dm(kernel.bots.named(bot).id, human, limit))

    async def _next_replies(self, id: str, after: str | None, limit: int) -> list[Message]:
        while True:
            with self._pump.listening(id) as next_reply:
                if replies := await self._query(self._kernel.messaging.replies, id, after, limit):
                    return replies
                if reply := await next_reply:
                    return [reply]
