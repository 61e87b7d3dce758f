"""What an engine does with the Host's effects, and what any agent may do with its turn."""

from collections.abc import Iterator

from ....engines.protocol import (
    Delivery,
    Outcome,
    Primitive,
    Role,
    Snapshot,
    SubagentChanged,
    TokensUsed,
    ToolCall,
)
from ....kernel.effects import Cancel, Deliver
from ....tools import InboxList, ReportToOrchestrator
from ..engine import Parcel, SimulatedSession
from ..stepping import to_the_end
from ..steps import Options, move
from ..world import World

_DOUBTS = {"sure": 0, "slowly-sure": 1, "unsure": 2}
"""How many lookups cannot tell what became of a delivery."""


def _next_effect(kind: type) -> Options:
    return lambda world: [name for name, s in world.sessions() if s.effects and isinstance(s.effects[0], kind)]


def _new_parcels(world: World) -> Iterator[str]:
    for name, session in world.sessions():
        if session.effects and isinstance(parcel := session.effects[0], Parcel) and parcel.id not in session.log:
            yield name


def _breaks(world: World) -> Iterator[str]:
    for name in _next_effect(Parcel)(world):
        for progress in ("lost", "stored", "started"):
            yield from (f"{name} {progress} {lookup}" for lookup in _DOUBTS)


def _in_turn(world: World) -> list[str]:
    return [name for name, _ in world.turns()]


def _repeats(world: World) -> Iterator[str]:
    for name, session in world.sessions():
        yield from (f"{name} {back}" for back in range(1, len(session.heard) + 1))


def _can_proceed(session: SimulatedSession) -> bool:
    return bool(session.pulled) or (session.running and session.turn is None)


class EngineMoves(World):
    """The moves of the engine, and of any agent."""

    @move(_next_effect(Parcel), weight=10, free=True)
    def accept(self, who: str) -> None:
        """The engine accepts the next delivery to {who}."""
        self._deliver(who)

    @move(_new_parcels, weight=1.5)
    def refuse(self, who: str) -> None:
        """The engine proves that it did not accept the next delivery to {who}."""
        self._deliver(who, progress="refused")

    @move(_breaks, weight=2)
    def break_off(self, who: str, progress: str, lookup: str) -> None:
        """The next delivery to {who} breaks off when it is {progress}, and the engine is then {lookup} of it."""
        self._deliver(who, progress=progress, doubts=_DOUBTS[lookup])

    @move(_next_effect(Cancel), weight=5, free=True)
    def cancel(self, who: str) -> None:
        """The engine brings {who} to rest, as it was asked to."""
        effect = self.session(who).effects.pop(0)
        assert isinstance(effect, Cancel)
        to_the_end(self.reconciler().cancel(effect))

    @move(lambda world: [name for name, session in world.sessions() if session.news], weight=10, free=True)
    def hear(self, who: str) -> None:
        """The Host gets the next event of {who}."""
        self.submit(self.session(who).news.pop(0))

    @move(_repeats, weight=1)
    def repeat(self, who: str, back: str) -> None:
        """An event of {who} comes again, from {back} back."""
        self.submit(self.session(who).heard[-int(back)]._replace(late=True))

    @move(lambda world: [name for name, s in world.sessions() if not s.stalled and not s.is_quiet], weight=1)
    def stall(self, who: str) -> None:
        """The engine will be slow to begin the next turn or step of {who}."""
        self.session(who).stalled = True

    @move(lambda world: [name for name, session in world.sessions() if _can_proceed(session)], weight=4, free=True)
    def proceed(self, who: str) -> None:
        """The engine goes on with {who}."""
        self.session(who).proceed()

    @move(lambda world: [name for name, session in world.sessions() if session.running], weight=0.6)
    def lose(self, who: str) -> None:
        """The run of {who} is lost, with no end to its turn."""
        self.session(who).come_to_rest()

    @move(lambda world: [name for name, session in world.turns() if not session.pulled], weight=3)
    def step(self, who: str) -> None:
        """{who} comes to a step boundary."""
        session = self.session(who)
        self.ask_host(session, "boundary", session.id, session.turn)

    @move(_in_turn, weight=0.3)
    def own_tool(self, who: str) -> None:
        """The engine asks whether the turn of {who} may still run one of the engine's own tools."""
        session = self.session(who)
        self.ask_host(session, "ensure_running", session.id, session.turn)

    @move(_in_turn, weight=4, free=True)
    def finish(self, who: str) -> None:
        """The turn of {who} returns."""
        self._end_turn(who, Outcome.COMPLETED)

    @move(_in_turn, weight=1.5)
    def throw(self, who: str) -> None:
        """The turn of {who} raises: its last refusal for capacity if it had one, or else an error of its own."""
        self._end_turn(who, Outcome.ERROR, self.session(who).refusal)

    @move(_in_turn, weight=0.3)
    def forge_refusal(self, who: str) -> None:
        """The turn of {who} raises a refusal for capacity that it made up."""
        self._end_turn(who, Outcome.ERROR, "assignment-capacity")

    @move(_in_turn, weight=0.5)
    def interrupt(self, who: str) -> None:
        """The turn of {who} is interrupted."""
        self._end_turn(who, Outcome.INTERRUPTED)

    @move(lambda world: [name for name, session in world.sessions() if session.past_turns], weight=0.6)
    def late_call(self, who: str) -> None:
        """A turn of {who} that has ended makes a call."""
        session = self.session(who)
        tool = ReportToOrchestrator("completed", "Late") if session.is_assignment else InboxList()
        self.call(session, tool, turn=session.past_turns[-1])

    @move(_in_turn, weight=0.3)
    def bad_call(self, who: str) -> None:
        """{who} calls a tool of the other role."""
        session = self.session(who)
        self.call(session, InboxList() if session.is_assignment else ReportToOrchestrator("completed", "Done"))

    @move(_in_turn, weight=0.2)
    def garble(self, who: str) -> None:
        """{who} calls a tool with arguments that it does not take."""
        session = self.session(who)
        self.ask_host(session, "call", ToolCall(session.id, session.turn or "", "reply", {"colour": "blue"}))

    @move(_in_turn, weight=0.3)
    def subagent(self, who: str) -> None:
        """A subagent of {who} starts, uses tokens, and calls its parent's tool."""
        session = self.session(who)
        session.emit(SubagentChanged(session.id, "child", True))
        session.emit(TokensUsed(session.id, 3, 1))
        tool = ReportToOrchestrator("completed", "Done") if session.is_assignment else InboxList()
        self.call(session, tool, subagent="child")

    def _deliver(self, who: str, **behaviour: object) -> None:
        session = self.session(who)
        parcel, role = session.effects[0], Role.ASSIGNMENT if session.is_assignment else Role.ORCHESTRATOR
        assert isinstance(parcel, Parcel)
        snapshot = Snapshot(session_id=session.id, bot=who, role=role, tools=())
        to_the_end(
            self.reconciler(**behaviour).deliver(
                Deliver(snapshot, Delivery(parcel.id, Primitive(parcel.primitive), ()))
            )
        )

    def _end_turn(self, who: str, outcome: Outcome, code: str | None = None) -> None:
        session = self.session(who)
        session.end_turn(outcome, code)
        if not session.stalled:
            session.proceed()
