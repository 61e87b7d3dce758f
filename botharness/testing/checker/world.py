"""The real kernel on an in-memory SQLite database, and all around it as plain data.

Jobs go through the Host's own driver, which batches, seals and commits them. Nothing here
runs by itself, so every order in which things can happen is some order of moves.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar
from unittest.mock import patch

import apsw
from attrs import define, field

from ...engines.protocol import ToolCall
from ...kernel.effects import Cancel, Deliver, Send
from ...kernel.module import Module
from ...modules.assignments.runtime import Assignments
from ...modules.inbox.policy import Policy, PolicyInForce
from ...modules.messaging.outbox import Outbox
from ...modules.orchestrator.runtime import Orchestrators
from ...profile import open_kernel
from ...tools import Tool
from ...values import ids
from ...values.items import Actor, ActorKind
from .commits import Committer
from .engine import Parcel, SimulatedEngine, SimulatedSession
from .jobs import AppliedJob, NamedJob
from .snapshots import DatabaseState, Snapshotter, number
from .stepping import Receipt, SteppedDriver, SteppedReconciler

EPOCH = 1_800_000_000.0
FIRST_ID = 1000
"""Ids have four digits and times ten, so either can be found in the text of a state."""
SAM = Actor("sam", ActorKind.HUMAN)
KIM = Actor("kim", ActorKind.HUMAN)
STATEMENTS = 512
"""How many stay compiled. A search uses more than a Host keeps, and would spend a third of its time compiling."""
MODEL = "small"
"""The one model that the simulated engine offers."""

Kind = TypeVar("Kind", bound="Oracle")


class Oracle:
    """A judge that follows what crosses the kernel's edge, and says what must come of it. It never asks a guard.

    Its fields are part of the state, so it should forget what no longer matters.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return type(self).__name__

    def see(self, applied: AppliedJob, world: "World") -> None:
        """Called for each job of a commit, in order, and then for its seal."""

    def check(self, world: "World") -> None:
        """Called after each step."""


@define
class State:
    """All that is outside the database. `batch` holds the jobs that will share the next commit, if any will."""

    oracles: dict[type, Oracle]
    now: float = EPOCH
    sessions: dict[str, SimulatedSession] = field(factory=dict)
    sends: list[Send] = field(factory=list)
    batch: list[NamedJob] | None = None
    alarm: float | None = None
    host: str = "open"
    has_forgotten: bool = False
    notes: dict[str, Any] = field(factory=dict)
    """For the moves of other areas and of subclasses. It is saved, restored and fingerprinted with the rest."""


class Saved(NamedTuple):
    """A world's whole state, to be put back."""

    picture: DatabaseState
    rest: bytes


class World:
    """A kernel with its driver, and the engine, provider and clock around it."""

    oracles: ClassVar[tuple[type[Oracle], ...]] = ()
    policy: ClassVar[Policy] = Policy()
    modules: ClassVar[Sequence[type[Module]]] = ()

    def __init__(self) -> None:
        super().__init__()
        self.state = State({oracle: oracle() for oracle in self.oracles})
        connect: Any = apsw.Connection
        with patch("apsw.Connection", lambda *args, **_: connect(*args, statementcachesize=STATEMENTS)):
            self.kernel = kernel = open_kernel(None, lambda: self.state.now, self.modules)
        kernel[PolicyInForce].rules, kernel[Assignments].models = self.policy, (MODEL,)
        kernel.store.set_setting("id_floor", FIRST_ID)
        self.driver = SteppedDriver(self)
        self.committer = Committer(self)
        self.snapshotter = Snapshotter(kernel.store)
        self.db = self.snapshotter.take()
        """The database as last committed."""
        self.transcript: list[AppliedJob] | None = None
        self._parts: dict[str, object] = {module.name: module for module in kernel.modules}
        self._parts |= {"kernel": kernel, "timers": kernel.timers, "store": kernel.store, "world": self}
        self._part_names = {id(part): name for name, part in reversed(self._parts.items())}
        self._posted: list[NamedJob] = []
        self._blank = pickle.dumps(self.memory())
        self.driver.advance("start")

    # Looking

    def oracle(self, kind: type[Kind]) -> Kind:
        oracle = self.state.oracles[kind]
        assert isinstance(oracle, kind)
        return oracle

    def name(self, id: int | str) -> str:
        return self.db.names[id if isinstance(id, int) else number(id)]

    def session(self, name: str) -> SimulatedSession:
        return self.state.sessions[f"{ids.SESSION}{self.db.named('sessions', name).id}"]

    def in_engine(self, session_id: str) -> SimulatedSession:
        return self.state.sessions.setdefault(
            session_id, SimulatedSession(session_id, self.db.session(session_id) is not None)
        )

    def event_id(self, name: str) -> str:
        return f"{ids.EVENT}{self.db.named('events', name).id}"

    def bot_of(self, session: SimulatedSession) -> int:
        return int(self.db.sessions[number(session.id)].bot)

    def bots(self) -> list[str]:
        """The bots that the application can now address."""
        return [row.name for row in self.db.bots.values() if not row.removed] if self.state.host == "open" else []

    def sessions(self) -> Iterator[tuple[str, SimulatedSession]]:
        if self.state.host != "down":
            for id, session in self.state.sessions.items():
                yield self.name(id), session

    def turns(self, *, assignment: bool | None = None) -> Iterator[tuple[str, SimulatedSession]]:
        """The Sessions whose agent can act: it is in a turn, and not waiting for a commit."""
        waiting = {job.session_id for job in self.state.batch or () if job.awaited}
        for name, session in self.sessions():
            if session.turn and session.id not in waiting and assignment in (None, session.is_assignment):
                yield name, session

    @property
    def connected(self) -> set[int]:
        """The accounts whose provider the Host has."""
        return self.kernel[Outbox].connected

    @property
    def host_works(self) -> bool:
        """Whether the Host should be delivering, sending and ringing its timers."""
        return self.state.host in ("open", "closing") and not self.db.setting("paused")

    @property
    def is_settled(self) -> bool:
        """Whether the kernel is running, and has committed all that it was given."""
        return self.state.host == "open" and self.state.batch is None and not self.db.setting("paused")

    def method(self, work: str) -> Any:
        """The method that a job names."""
        part, _, name = work.partition(".")
        return getattr(self._parts[part], name)

    def named(self, method: Callable[..., object], *args: Any) -> NamedJob:
        """The job that calls a method of the kernel or of one of its parts."""
        if method == self.kernel.command:
            return self.named(*args[1:])._replace(actor=args[0])
        bound: Any = method
        return NamedJob(f"{self._part_names[id(bound.__self__)]}.{bound.__name__}", args)

    # Acting

    def command(self, work: str, *args: object) -> None:
        self.driver.command(SAM.id, self.method(work), *args)

    def call(
        self, session: SimulatedSession, tool: Tool[Any], *, turn: str | None = None, subagent: str | None = None
    ) -> None:
        call = ToolCall(session.id, turn or session.turn or "", tool.tool_name, tool.arguments(), subagent)
        self.ask_host(session, "router.call", call)

    def ask_host(self, session: SimulatedSession, work: str, *args: object) -> None:
        """An agent's request goes behind all that its engine has emitted, and shares their commit."""
        news, session.news = session.news, []
        self.submit(*news, NamedJob(work, args, session.id, awaited=True))

    def submit(self, *jobs: NamedJob) -> Receipt | None:
        """Commit these jobs, and return the last one's receipt; or, if a shared commit is to come, add them to that."""
        if self.state.batch is None:
            return next(reversed(self.transact(list(jobs))), None)
        self.state.batch += jobs
        return None

    def reconciler(self, **behaviour: Any) -> SteppedReconciler:
        """The Host's side of the engine seam, facing an engine that behaves in this way."""
        engine: Any = SimulatedEngine(self.in_engine, **behaviour)
        return SteppedReconciler(self.driver, engine)

    def transact(self, jobs: list[NamedJob], *, fails: bool = False, slowly: bool = False) -> list[Receipt]:
        """Have the driver run these jobs as one batch. If its commit `fails`, what it keeps is the next batch."""
        receipts, self.state.batch = self.committer.commit(jobs, fails=fails, slowly=slowly)
        if self.state.batch is None:
            if self.transcript is not None:
                self.transcript += self.committer.applied
            for applied in self.committer.applied:
                self._follow(applied)
            self.submit_posted()
        return receipts

    def post_for_driver(self, job: NamedJob) -> None:
        """Queue a job that the driver submits. One about a Session goes behind what its engine has emitted."""
        if job.work.startswith("router."):
            session = self.in_engine(getattr(job.args[0], "session_id", job.args[0]))
            session.news.append(job._replace(session_id=session.id))
        else:
            self._posted.append(job)

    def submit_posted(self) -> None:
        jobs, self._posted = self._posted, []
        if jobs:
            self.submit(*jobs)

    def _follow(self, applied: AppliedJob) -> None:
        """Show a committed job to the oracles, and hand its effects and its result to those who act on them."""
        for oracle in self.state.oracles.values():
            oracle.see(applied, self)
        for effect in applied.effects:
            match effect:
                case Deliver():
                    self.in_engine(effect.session.session_id).effects.append(Parcel.of(effect.delivery))
                case Cancel():
                    self.in_engine(effect.session_id).effects.append(effect)
                case Send():
                    self.state.sends.append(effect)
        if session := self.state.sessions.get(applied.job.session_id or ""):
            session.take_result(applied)

    # Keeping and putting back

    def memory(self) -> list[object]:
        """All that the kernel and its driver keep in memory, beside the store's caches and its counter."""
        dirty = [module.dirty for module in self.kernel.modules]
        return [
            dirty,
            self.connected,
            vars(self.kernel.life),
            self.driver.alarm_at,
            self.kernel[Orchestrators].max_turns,
        ]

    def lose_memory(self) -> None:
        """Leave the kernel as a new process would find it."""
        self.kernel.store.forget()
        self._put_back(0, pickle.loads(self._blank))

    def save(self) -> Saved:
        return Saved(self.db, pickle.dumps((self.state, self.kernel.store.last_id, self.memory())))

    def restore(self, saved: Saved) -> None:
        self.snapshotter.put_back(saved.picture)
        self.db, self._posted = saved.picture, []
        self.state, last_id, memory = pickle.loads(saved.rest)
        self._put_back(last_id, memory)

    def _put_back(self, last_id: int, memory: list[Any]) -> None:
        self.kernel.store.last_id = last_id
        dirty, self.kernel[Outbox].connected, life, alarm_at, self.kernel[Orchestrators].max_turns = memory
        for module, keys in zip(self.kernel.modules, dirty, strict=True):
            module.dirty = keys
        vars(self.kernel.life).update(life)
        self.driver.put_back(alarm_at)
