"""What the runtime's tests share: agents whose turns a test plays by hand, and the front door's two agents."""

import asyncio
from collections import deque
from contextlib import contextmanager

import pytest

from botharness import Ask, Fact, Message, Notice, Refused, Report, Transition
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest

PATIENCE = 30
"""Seconds after which a turn that never came fails its test."""


async def orchestrator(turn):
    """The front door's, and it resumes what a crash or a failed write cut off."""
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Ask():
                await turn.call(SendAssignmentRequest(session_id=item.session_id, text="blue", answer_to=item.id))
            case Notice(kind="interrupted" | "delivery-failed" | "error"):
                try:
                    await turn.call(
                        SendAssignmentRequest(item.session_id, "blue", answer_to=item.ask_id, cause=item.id)
                    )
                except Refused as refusal:
                    # The ask itself may be in the same turn, and so answered already.
                    if refusal.code not in ("answer-pending", "ask-not-open"):
                        raise
            case Report(state="completed" | "failed") | Notice():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def assignment(turn):
    request = turn.items[-1]
    if request.answer_to is None:
        await turn.call(ReportToOrchestrator(state="blocked", summary="Which colour?", expects_reply=True))
    else:
        await turn.call(ReportToOrchestrator(state="completed", summary=f"Painted it {request.text}."))


@contextmanager
def refused(code, naming=""):
    """The block must raise a `Refused` with this code, whose message holds `naming`."""
    with pytest.raises(Refused) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert naming in caught.value.message


def texts(items):
    return [item.text for item in items]


def kinds(items):
    """A notice's kind, `ask`, a report's state, or `message`."""
    return ["ask" if isinstance(i, Ask) else getattr(i, "kind", getattr(i, "state", "message")) for i in items]


class HeldTurn:
    """A `Turn` that stays open until the test ends it. `over` is done once its agent has returned or was cancelled."""

    def __init__(self, turn, harness):
        self.turn = turn
        self.over = asyncio.get_running_loop().create_future()
        self._harness = harness

    def __getattr__(self, name):
        return getattr(self.turn, name)

    async def end(self, words=None):
        self.over.set_result(words)
        await self._harness.pause()

    async def fail(self, error=None):
        self.over.set_exception(error or RuntimeError("boom"))
        await self._harness.pause()

    async def create(self, purpose="Paint", **arguments):
        return (await self.call(CreateAssignment(purpose, **arguments))).session_id

    async def request(self, session_id, text="More", **arguments):
        return await self.call(SendAssignmentRequest(session_id, text, **arguments))

    async def answer(self, ask, text="Blue"):
        return await self.request(ask.session_id, text, answer_to=ask.id)

    async def report(self, state, summary="Done", **arguments):
        return (await self.call(ReportToOrchestrator(state, summary, **arguments))).id

    async def ask(self, question="Which colour?"):
        return await self.report("blocked", question, expects_reply=True)

    async def complete(self, summary="Done", **arguments):
        """Make a terminal report, and end the turn."""
        id = await self.report("completed", summary, **arguments)
        await self.end()
        return id


class Puppet:
    """An agent that hands each of its turns to the test."""

    def __init__(self, harness):
        self._harness = harness
        self._begun = deque()
        self._changed = asyncio.Event()

    async def __call__(self, turn):
        held = HeldTurn(turn, self._harness)
        self._begun.append(held)
        self._changed.set()
        try:
            return await held.over
        finally:
            if held in self._begun:
                self._begun.remove(held)

    async def turn(self):
        """The oldest running turn that the test has not taken yet."""
        async with asyncio.timeout(PATIENCE):
            while not self._begun:
                self._changed.clear()
                await self._changed.wait()
        return self._begun.popleft()

    async def has_no_turn(self):
        await self._harness.pause()
        return not self._begun


class Team:
    """The bot "ada" on a harness, with puppets for her Orchestrator and her Assignments."""

    def __init__(self, harness):
        self.harness = harness
        self.orchestrator = Puppet(harness)
        self.assignment = Puppet(harness)

    def __getattr__(self, name):
        """`host`, `engine`, `clock`, `crash`, `restart`, `advance` and the rest are the harness's."""
        return getattr(self.harness, name)

    async def open(self, **options):
        await self.harness.open(orchestrator=self.orchestrator, assignment=self.assignment, **options)
        await self.host.add_bot("ada")
        return self

    async def send(self, text="Paint the shed", *, sender="sam", bot="ada"):
        return await self.host.send_dm(bot, text, sender=sender)

    async def wake(self, text="Paint the shed", **whose):
        """Send a DM to an idle Orchestrator, and take the turn that it starts."""
        await self.send(text, **whose)
        return await self.orchestrator.turn()

    async def working(self, purpose="Paint", **arguments):
        """The first turn of a new Assignment. The Orchestrator's turn that made it has ended."""
        turn = await self.wake(purpose)
        await turn.create(purpose, **arguments)
        await turn.end()
        return await self.assignment.turn()

    async def finished(self, purpose="Paint", **arguments):
        """The id of an idle Assignment whose terminal report has been handled."""
        work = await self.working(purpose, **arguments)
        await work.complete()
        await self.heard()
        return work.session_id

    async def waiting(self, purpose="Paint", **arguments):
        """The open ask of an idle Assignment. The Orchestrator has seen it, and done nothing."""
        work = await self.working(purpose, **arguments)
        await work.ask()
        await work.end()
        [ask] = await self.heard()
        return ask

    async def heard(self):
        """Let the Orchestrator's coming turns end undone, and return their items."""
        items = []
        while not await self.orchestrator.has_no_turn():
            turn = await self.orchestrator.turn()
            items += turn.items
            await turn.end()
        return items

    async def rows(self, bot="ada"):
        await self.pause()
        return (await self.host.assignments(bot, history=True, limit=200)).items

    async def row(self, session_id):
        [row] = [row for row in await self.rows() if row.session_id == session_id]
        return row

    async def liveness(self, session_id):
        return (await self.row(session_id)).liveness

    async def journal(self):
        """Every line so far."""
        await self.pause()
        lines, end = [], self.host._kernel.journal.end
        last, watch = await self.host._query(end), self.host.watch(after=0)
        while last and (not lines or lines[-1].seq < last):
            lines.append(await anext(watch))
        await watch.aclose()
        return lines

    async def facts(self, kind):
        return [line.item for line in await self.journal() if isinstance(line, Fact) and isinstance(line.item, kind)]

    async def states(self, machine, subject_id=None):
        """The states that a machine's rows, or one of them, have moved to."""
        moves = [line for line in await self.journal() if isinstance(line, Transition) and line.source != line.dest]
        return [move.dest for move in moves if move.machine == machine and subject_id in (None, move.subject_id)]
