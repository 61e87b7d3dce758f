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
)
from ....kernel.effects import Cancel, Deliver
from ....tools import InboxList, ReportToOrchestrator
from ..engine import Parcel, SimulatedSession
from ..stepping import to_the_end
from ..steps import Options, move, require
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
        if not world.session(name).running:
            yield f"{name} stored down"


def _in_turn(world: World) -> list[str]:
    return [name for name, _ in world.turns()]


def _repeats(world: World) -> Iterator[str]:
    for name, session in world.sessions():
        yield from (f"{name} {back}" for back in range(1, len(session.heard) + 1))


def _boundaries(world: World) -> list[str]:
    return [f"{name} {how}" for name, session in world.turns() if not session.pulled for how in ("", "slowly")]


def _can_proceed(session: SimulatedSession) -> bool:
    return bool(session.pulled) or (session.running and session.turn is None)


class EngineMoves(World):
    """The moves of the engine, and of any agent."""

    @move(_next_effect(Parcel), weight=10, free=True)
    def accept(self, who: str) -> None:
        """The engine accepts the next delivery to {who}."""
        self._deliver(who, None)

    @move(_new_parcels, weight=1.5)
    def refuse(self, who: str) -> None:
        """The engine proves that it did not accept the next delivery to {who}."""
        self._deliver(who, "router.refused", progress="refused", doubts=2)

    @move(_breaks, weight=2)
    def break_off(self, who: str, progress: str, lookup: str) -> None:
        """The next delivery to {who} breaks off when it is {progress}, and the engine is then {lookup}."""
        is_absent = progress == "lost" and who in _new_parcels(self)
        verdict = "router.refused" if is_absent and lookup == "sure" else "router.reconciled"
        self._deliver(who, verdict, progress=progress, doubts=_DOUBTS.get(lookup, 0), is_down=lookup == "down")

    @move(_next_effect(Cancel), weight=5, free=True)
    def cancel(self, who: str) -> None:
        """The engine brings {who} to rest, as it was asked to."""
        effect = self.session(who).effects.pop(0)
        assert isinstance(effect, Cancel)
        to_the_end(self.reconciler().cancel(effect))

    @move(_next_effect(Cancel), weight=0.3)
    def fail_to_cancel(self, who: str) -> None:
        """The engine raises when it is asked to bring {who} to rest."""
        session = self.session(who)
        effect, news = session.effects[0], len(session.news)
        assert isinstance(effect, Cancel)
        at_rest = to_the_end(self.reconciler(is_down=True).cancel(effect))
        require(not at_rest and len(session.news) == news, 6, "A cancel that failed was taken for done.")

    @move(lambda world: [name for name, session in world.sessions() if session.news], weight=10, free=True)
    def hear(self, who: str) -> None:
        """The Host gets the next event of {who}."""
        self.submit(self.session(who).news.pop(0))

    @move(lambda world: [name for name, session in world.sessions() if session.news[1:]], weight=11, free=True)
    def hear_all(self, who: str) -> None:
        """The Host gets all the waiting events of {who}, in one commit."""
        session = self.session(who)
        news, session.news = session.news, []
        self.submit(*news)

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

    @move(_boundaries, weight=3)
    def step(self, who: str, slowly: str = "") -> None:
        """{who} comes to a step boundary[, and begins its next step {slowly}]."""
        session = self.session(who)
        session.stalled |= bool(slowly)
        self.ask_host(session, "router.boundary", session.id, session.turn)

    @move(_in_turn, weight=0.3)
    def own_tool(self, who: str) -> None:
        """The engine asks whether the turn of {who} may still run one of the engine's own tools."""
        session = self.session(who)
        self.ask_host(session, "router.ensure_running", session.id, session.turn)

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
    def subagent(self, who: str) -> None:
        """A subagent of {who} starts, uses tokens, and calls its parent's tool."""
        session = self.session(who)
        session.emit(SubagentChanged(session.id, "child", True))
        session.emit(TokensUsed(session.id, 3, 1))
        tool = ReportToOrchestrator("completed", "Done") if session.is_assignment else InboxList()
        self.call(session, tool, subagent="child")

    def _deliver(self, who: str, verdict: str | None, **behaviour: object) -> None:
        """Have the reconciler make the next delivery. If that breaks off, it must give the kernel the job `verdict`."""
        session = self.session(who)
        parcel, role = session.effects[0], Role.ASSIGNMENT if session.is_assignment else Role.ORCHESTRATOR
        assert isinstance(parcel, Parcel)
        snapshot, news = Snapshot(session_id=session.id, bot=who, role=role, tools=()), len(session.news)
        effect = Deliver(snapshot, Delivery(parcel.id, Primitive(parcel.primitive), ()))
        to_the_end(self.reconciler(**behaviour).deliver(effect))
        told = [job.work for job in session.news[news:] if job.work != "router.feed"]
        require(told == [verdict] * bool(verdict), 3, f"The kernel was given {told} for {parcel.id}, not {verdict}.")
        require(verdict != "router.reconciled" or not session.running, 4, f"{who} was reconciled while it runs.")

    def _end_turn(self, who: str, outcome: Outcome, code: str | None = None) -> None:
        session = self.session(who)
        session.end_turn(outcome, code)
        if not session.stalled:
            session.proceed()
