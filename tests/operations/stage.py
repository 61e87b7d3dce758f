"""What the tests of operations share."""

from contextlib import closing

import apsw

from botharness.operations.access import reading
from botharness.operations.doctor import examine
from botharness.operations.trace import trace
from botharness.providers.protocol import Capabilities, InboundMessage, SendAccepted, Sender

DAY = 86_400


class Chat:
    """A provider whose far side is a list. `outcomes` are given to the next sends, which then post nothing."""

    name = "chat"
    capabilities = Capabilities(proactive_send=True)

    def __init__(self):
        self.posted, self.outcomes = [], []

    async def connect(self, host):
        await host.connect(self, bot="ada")
        await host.allow("chat", sender="kim")
        return self

    async def say(self, id, text):
        sender = Sender(id="kim", name="Kim")
        await self.host.ingest(InboundMessage(message_id=id, chat_id="c", direct=True, sender=sender, text=text, at=1))

    def parts(self, text):
        return [text]

    async def start(self, host):
        self.host = host

    async def send(self, outgoing):
        if self.outcomes:
            return self.outcomes.pop(0)
        self.posted.append(outgoing.text)
        return SendAccepted(f"sent-{outgoing.key}")

    async def close(self):
        pass


def problems(folder):
    """What the doctor finds, by check."""
    return {check.name: check.problems for check in examine(folder) if check.problems}


def story(folder, id):
    with reading(folder) as kernel:
        return trace(kernel, id)


def sql(path, statement, args=()):
    """Reaches into a database, as a careless hand or a bad disk would."""
    with closing(apsw.Connection(str(path))) as connection:
        connection.set_busy_timeout(30_000)
        return connection.execute(statement, args).fetchall()
