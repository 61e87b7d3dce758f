"""A simulated engine that keeps the promises of `engines.protocol`.

It is plain data. What it has accepted is the truth that the oracles hold the kernel's beliefs to.
"""

from collections.abc import Callable, Container
from typing import NamedTuple

from attrs import define, field

from ...engines.protocol import (
    Accepted,
    Delivery,
    EngineEvent,
    Finding,
    NotAccepted,
    Outcome,
    Primitive,
    RunEnded,
    Snapshot,
    StepStarted,
    TurnEnded,
    TurnStarted,
)
from ...kernel.effects import Cancel
from .jobs import AppliedJob, NamedJob
from .steps import require

REMEMBERED_EVENTS = 8


class Parcel(NamedTuple):
    """A delivery, with its items as ids."""

    id: str
    primitive: str
    items: tuple[str, ...]

    @classmethod
    def of(cls, delivery: Delivery) -> "Parcel":
        return cls(delivery.id, str(delivery.primitive), tuple(item.id for item in delivery.items))


@define
class SimulatedSession:
    """A Session in that engine. `effects` wait to be acted on, and `news` to reach the kernel. A crash loses both."""

    id: str
    is_assignment: bool
    effects: list[Parcel | Cancel] = field(factory=list)
    news: list[NamedJob] = field(factory=list)
    log: dict[str, tuple[str, ...]] = field(factory=dict, repr=False)
    queue: list[Parcel] = field(factory=list)
    """Accepted, and yet to enter a turn."""
    running: bool = False
    leader: Parcel | None = None
    """The delivery that began a run whose first turn has not started."""
    last_wake: str = ""
    turn: str | None = None
    items: tuple[str, ...] = ()
    pulled: Parcel | None = None
    """An Orchestrator's steer, between its step boundary and its step."""
    stalled: bool = False
    """It waits before its next turn, step or rest, where `LocalEngine` would go straight on."""
    refusal: str | None = None
    """The code of the turn's last refusal for capacity or budget."""
    past_turns: list[str] = field(factory=list, repr=False)
    heard: list[NamedJob] = field(factory=list, repr=False)

    @property
    def is_quiet(self) -> bool:
        return not (self.running or self.effects or self.news)

    def emit(self, event: EngineEvent) -> None:
        self.news.append(NamedJob("router.feed", (event,), self.id))

    def take_result(self, applied: AppliedJob) -> None:
        """Go on from a job of its own that has been committed."""
        job, result = applied.job, applied.result
        if job.work in ("router.feed", "router.cancelled") and not job.late:
            self.heard = [*self.heard, job][-REMEMBERED_EVENTS:]
        elif applied.code in ("assignment-capacity", "chain-budget") and self.turn:
            self.refusal = applied.code
        elif job.work == "router.boundary" and job.args[1] == self.turn:
            if isinstance(result, Delivery):
                self.pulled = Parcel.of(result)
                if not self.stalled:
                    self.proceed()
            elif result is None:
                self.begin_step(self.queued(Primitive.STEER))

    def store(self, parcel: Parcel) -> None:
        """Make a delivery durable, without yet saying so."""
        if parcel.id in self.log:
            require(self.log[parcel.id] == parcel.items, 3, f"{parcel.id} was used for two different deliveries.")
            # What was said of its first send cannot be told from what is said of this one.
            self.heard.clear()
        else:
            self.log[parcel.id] = parcel.items
            self.queue.append(parcel)
        if parcel.primitive != Primitive.INJECT:
            self.last_wake = parcel.id

    def accept(self, parcel: Parcel) -> None:
        self.store(parcel)
        self.emit(Accepted(self.id, parcel.id))
        if parcel.primitive != Primitive.INJECT and not self.running:
            self.running, self.leader = True, parcel if parcel in self.queue else None
            if self.leader is None:
                self.come_to_rest()
            elif not self.stalled:
                self.proceed()

    def proceed(self) -> None:
        """Begin the step that was pulled, or the next turn, or come to rest."""
        self.stalled = False
        if self.pulled:
            self.log[self.pulled.id] = self.pulled.items
            self.begin_step([self.pulled])
            self.pulled = None
        elif self.running and self.turn is None:
            if parcels := self._next_input():
                self.turn, self.items, self.refusal = parcels[-1].id, (), None
                self.emit(TurnStarted(self.id, self._enter(parcels)))
            else:
                self.come_to_rest()

    def begin_step(self, parcels: list[Parcel]) -> None:
        if parcels and self.turn:
            self.emit(StepStarted(self.id, self.turn, self._enter(parcels)))

    def queued(self, primitive: Primitive) -> list[Parcel]:
        return [parcel for parcel in self.queue if parcel.primitive == primitive]

    def end_turn(self, outcome: Outcome, code: str | None = None) -> None:
        if self.turn:
            self.emit(TurnEnded(self.id, self.turn, outcome, code=code))
            self._forget_turn()

    def come_to_rest(self) -> None:
        if self.running:
            self.emit(RunEnded(self.id, self.last_wake))
        self._forget_turn()
        self.running, self.leader, self.last_wake = False, None, ""

    def cancel(self) -> None:
        self.end_turn(Outcome.INTERRUPTED)
        self.come_to_rest()

    def lookup(self, delivery_id: str) -> Finding:
        return Finding.ACCEPTED if delivery_id in self.log else Finding.ABSENT

    def _next_input(self) -> list[Parcel]:
        if leader := self.leader:
            left = [parcel for parcel in self.queue if parcel != leader and self.is_assignment]
            self.queue, self.leader = [], None
            return [*left, leader]
        waking = self.queued(Primitive.STEER) or self.queued(Primitive.FOLLOWUP)[:1]
        return self.queued(Primitive.INJECT) + waking if waking else []

    def _enter(self, parcels: list[Parcel]) -> tuple[str, ...]:
        self.queue = [parcel for parcel in self.queue if parcel not in parcels]
        if not self.is_assignment:
            self.items += tuple(item for parcel in parcels for item in parcel.items)
        return tuple(parcel.id for parcel in parcels)

    def _forget_turn(self) -> None:
        if self.turn:
            self.past_turns = [self.turn]
        self.turn, self.items, self.pulled, self.refusal = None, (), None, None


@define
class SimulatedEngine:
    """That engine as one move has it behave, behind the calls that a Host makes.

    A delivery gets as far as `progress`, and the first `doubts` lookups cannot tell what became of it. Nor can any tell
    of the ids in `unknown`. One that `is_down` raises at every lookup and cancel.
    """

    session: Callable[[str], SimulatedSession]
    progress: str = "accepted"
    doubts: int = 0
    unknown: Container[str] = ()
    is_down: bool = False
    at_rest: Callable[[SimulatedSession], object] = lambda session: None

    async def deliver(self, snapshot: Snapshot, delivery: Delivery) -> None:
        session = self.session(snapshot.session_id)
        parcel = session.effects.pop(0)
        assert isinstance(parcel, Parcel)
        if self.progress == "refused":
            raise NotAccepted("No room")
        if self.progress == "stored":
            session.store(parcel)
        elif self.progress != "lost":
            session.accept(parcel)
        if self.progress != "accepted":
            raise ConnectionError

    async def lookup(self, session_id: str, delivery_id: str) -> Finding:
        if self.is_down:
            raise ConnectionError
        self.doubts -= 1
        if self.doubts >= 0 or delivery_id in self.unknown:
            return Finding.UNKNOWN
        return self.session(session_id).lookup(delivery_id)

    async def cancel(self, session_id: str, grace: float) -> None:
        if self.is_down:
            raise ConnectionError
        self.session(session_id).cancel()
        self.at_rest(self.session(session_id))
