"""A provider whose far side the test plays."""

import asyncio
from collections import defaultdict, deque
from contextlib import closing
from itertools import count

import apsw

from botharness import Refused
from botharness.providers.protocol import (
    Capabilities,
    FetchedFile,
    InboundEdit,
    InboundMessage,
    InboundRecall,
    SendAccepted,
    Sender,
)

HANG = "hang"
"""In `script`: the send never comes back."""


class Desk:
    """`script[chat]` holds the next sends' outcomes: an outcome, an exception, a future of one, or `HANG`."""

    def __init__(self, name="desk", *, size=1000, window=None):
        self.name, self.size = name, size
        self.capabilities = Capabilities(proactive_send=True, threads=True, attachments=True, idempotency_window=window)
        self.script = defaultdict(deque)
        self.attempts, self.times, self.posted, self.fetched = [], [], [], []
        self.files = {}
        self.host = None
        self._ids = count(1)

    def parts(self, text):
        return [text[start : start + self.size] for start in range(0, len(text), self.size)]

    async def start(self, host):
        self.host = host

    async def close(self):
        self.host = None

    async def send(self, outgoing):
        self.attempts.append(outgoing)
        self.times.append(self.host.clock.now())
        script = self.script[outgoing.route.chat_id]
        outcome = script.popleft() if script else None
        if outcome == HANG:
            await asyncio.Event().wait()
        if isinstance(outcome, asyncio.Future):
            outcome = await outcome
        if isinstance(outcome, Exception):
            raise outcome
        if outcome is None:
            self.posted.append(outgoing)
        return outcome or SendAccepted(f"out-{len(self.posted)}")

    async def fetch(self, reference, limit):
        self.fetched.append(reference.locator)
        if reference.locator not in self.files:
            raise Refused("attachment-unavailable", "It has expired.")
        return FetchedFile(self.files[reference.locator], "text/plain")

    def hold(self, chat="c1"):
        """Keep the chat's next send in flight, until the result is given an outcome, or None to accept it."""
        self.script[chat].append(held := asyncio.get_running_loop().create_future())
        return held

    async def say(self, text="Hello", *, id=None, chat="c1", sender="sam", direct=True, at=None, **more):
        who = sender if isinstance(sender, Sender) else Sender(id=sender, name=sender.title())
        id, at = id or f"m{next(self._ids)}", at or self.host.clock.now()
        await self.host.ingest(
            InboundMessage(message_id=id, chat_id=chat, direct=direct, sender=who, text=text, at=at, **more)
        )
        return id

    async def edit(self, id, text, *, chat="c1", at=None, **more):
        at = at or self.host.clock.now()
        await self.host.ingest(InboundEdit(message_id=id, chat_id=chat, text=text, at=at, **more))

    async def recall(self, id, *, chat="c1"):
        await self.host.ingest(InboundRecall(message_id=id, chat_id=chat, at=self.host.clock.now()))


def stored(harness, sql, *values):
    """What another process would find in the profile now."""
    with closing(apsw.Connection(str(harness.folder / "botharness.db"), flags=apsw.SQLITE_OPEN_READONLY)) as database:
        return database.execute(sql, values).fetchall()


def is_on_disk(harness, text):
    return any(text.encode() in path.read_bytes() for path in harness.folder.rglob("*") if path.is_file())
