"""The real kernel on an in-memory SQLite database, and all around it as plain data.

Jobs go through the Host's own driver, which batches, seals and commits them. Nothing here
runs by itself, so every order in which things can happen is some order of moves.
"""

import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, TypeVar

from attrs import define, field

from ...engines.protocol import Delivery, Finding, Primitive, ToolCall
from ...errors import Refused
from ...kernel.effects import Alarm, Cancel, Deliver, Resumed, Send
from ...kernel.module import Module
from ...modules.inbox.policy import Policy, PolicyInForce
from ...modules.messaging.outbox import Outbox
from ...modules.router import Router
from ...profile import open_kernel
from ...tools import Tool
from ...values import ids
from ...values.items import Actor, ActorKind
from .engine import REMEMBERED_EVENTS, NamedJob, Parcel, SimulatedEngine, SimulatedSession
from .snapshots import DatabaseState, Snapshotter, number
from .stepping import EARLY, Receipt, SteppedDriver, SteppedReconciler, quietly
from .steps import Violation, require

EPOCH = 1_800_000_000.0
FIRST_ID = 1000
"""Ids have four digits and times ten, so either can be found in the text of a state."""
SEAL = NamedJob("seal")
FAULT = NamedJob("_fault", awaited=True)
"""A job that writes, and then raises as a bug would."""
SAM = Actor("sam", ActorKind.HUMAN)
UNHANDLED = "The kernel handles every event."
_ANSWERED = "A caller is told once what became of its job, and the effects that are acted on are those committed."

Kind = TypeVar("Kind", bound="Oracle")


class PlantedFault(Exception):
    """What `FAULT` raises."""


@define(slots=False)
class AppliedJob:
    """A job that is being committed, with all that came of it. The seal of each commit is one too."""

    job: NamedJob
    result: Any
    before: DatabaseState
    after: DatabaseState
    effects: list[Any]

    @property
    def code(self) -> str | None:
        return self.result.code if isinstance(self.result, Refused) else None

    @property
    def call(self) -> ToolCall | None:
        call: ToolCall | None = self.job.args[0] if self.job.work == "call" else None
        return call

    @property
    def findings(self) -> dict[str, dict[str, Finding]]:
        """The Sessions that were brought to rest, with what the engine's log said of their deliveries."""
        work, args = self.job.work, self.job.args
        return args[0] if work == "recover" else {args[0]: args[1]} if work == "reconciled" else {}

    @cached_property
    def events(self) -> list[Any]:
        return self.added("events")

    def added(self, table: str) -> list[Any]:
        return [new for old, new in self.changed(table) if old is None]

    def changed(self, table: str) -> list[tuple[Any, Any]]:
        """Each row that is new or different, after what it was."""
        old, new = self.before.tables[table], self.after.tables[table]
        return [] if old is new else [(old.get(id), row) for id, row in new.items() if old.get(id) != row]

    def moved(self, table: str, *states: str) -> list[Any]:
        """The rows that have just come into one of these states."""
        return [new for old, new in self.changed(table) if new.state in states and not (old and old.state in states)]

    def expect(self, code: str | None, invariant: int | str) -> None:
        """Require that the job was refused with this code, or with None, that it was not refused."""
        if self.code != code:
            wanted, got = (f"refused as `{each}`" if each else "allowed" for each in (code, self.code))
            raise Violation(invariant, f"{self.call.name if self.call else self.job.work} was {got}, not {wanted}.")


class Oracle:
    """A judge that follows what crosses the kernel's edge, and says what must come of it. It never asks a guard.

    Its fields are part of the state, so it should forget what no longer matters.
    """

    __slots__ = ()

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
        self.kernel = kernel = open_kernel(None, lambda: self.state.now, self.modules)
        kernel[PolicyInForce].rules = self.policy
        kernel.store.set_setting("id_floor", FIRST_ID)
        kernel.store.last_id = FIRST_ID
        self.driver = SteppedDriver(self)
        self.snapshotter = Snapshotter(kernel.store)
        self.db = self.snapshotter.take()
        """The database as last committed."""
        self.transcript: list[AppliedJob] | None = None
        self._applied: list[AppliedJob] = []
        self._from_driver: list[NamedJob] = []
        self._violation: Violation | None = None
        by_name = SimpleNamespace(**{module.name: module for module in kernel.modules})
        self._owners = (self, by_name, kernel, kernel[Router], kernel.timers, *kernel.modules)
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

    # Acting

    def command(self, work: str, *args: object) -> None:
        self.submit(NamedJob(work, args, awaited=True, actor=SAM.id))

    def call(
        self, session: SimulatedSession, tool: Tool[Any], *, turn: str | None = None, subagent: str | None = None
    ) -> None:
        call = ToolCall(session.id, turn or session.turn or "", tool.tool_name, tool.arguments(), subagent)
        self.ask_host(session, "call", call)

    def ask_host(self, session: SimulatedSession, work: str, *args: object) -> None:
        """An agent's request goes behind all that its engine has emitted, and shares their commit."""
        news, session.news = session.news, []
        self.submit(*news, NamedJob(work, args, session.id, awaited=True))

    def submit(self, *jobs: NamedJob) -> None:
        if self.state.batch is None:
            self.transact(list(jobs))
        else:
            self.state.batch += jobs

    def reconciler(self, **behaviour: Any) -> SteppedReconciler:
        """The Host's side of the engine seam, facing an engine that behaves in this way."""
        engine: Any = SimulatedEngine(self.in_engine, **behaviour)
        return SteppedReconciler(self.driver, engine)

    def transact(self, jobs: list[NamedJob], *, fails: bool = False) -> list[Receipt]:
        """Have the driver run these jobs as one batch. If its commit `fails`, what it keeps is the next batch."""
        driver, self._applied, self._violation = self.driver, [], None
        driver.performed, driver.was_early, commits = [], False, driver.writer.commits
        with quietly():
            receipts, kept = driver.writer.play(jobs, fails=fails)
        if self._violation:
            raise self._violation
        require(not driver.was_early and not any(each.was_early for each in receipts), EARLY, "A transaction was open.")
        if fails and driver.writer.commits == commits and (kept or not self._was_answered(receipts)):
            self.snapshotter.rolled_back()
            before, self.db = self.db, self.snapshotter.take()
            require(self.db.tables == before.tables, 8, "A commit that failed left something behind.")
            told = all(each.outcomes and isinstance(each.outcomes[0], Refused) for each in receipts)
            require(told and not driver.performed, EARLY, "The commit failed, and someone heard of a success.")
            require(kept == [job for job in jobs if not job.awaited], _ANSWERED, "An event was lost with its commit.")
            self.state.batch = kept
            return receipts
        effects = [e for applied in self._applied for e in applied.effects if not isinstance(e, Alarm | Resumed)]
        require(self._was_answered(receipts) and driver.performed == effects and not kept, _ANSWERED, "They differ.")
        ran = [applied.job for applied in self._applied if applied.job is not SEAL]
        require(ran == [job for job in jobs if job != FAULT], _ANSWERED, f"The batch ran {[job.work for job in ran]}.")
        self.db = self.snapshotter.take()
        require(self.db.tables == self._applied[-1].after.tables, 8, "What was committed is not what the batch did.")
        self._follow(self._applied)
        self.submit_for_driver()
        return receipts

    def take_from_driver(self, work: str, args: tuple[Any, ...]) -> None:
        """Queue a job that the driver submits. One about a Session goes behind what its engine has emitted."""
        if work in ("refused", "reconciled", "cancelled"):
            self.in_engine(getattr(args[0], "session_id", args[0])).tell(work, *args)
        else:
            self._from_driver.append(NamedJob(work, args))

    def submit_for_driver(self) -> None:
        jobs, self._from_driver = self._from_driver, []
        if jobs:
            self.submit(*jobs)

    def apply(self, job: NamedJob) -> object:
        """Do one job of the driver's batch, and note all that came of it."""
        kernel, seen = self.kernel, len(self.kernel.store.effects)
        head = job.work.partition(".")[0]
        work = attrgetter(job.work)(
            next(each for each in self._owners[not head.startswith("_") :] if hasattr(each, head))
        )
        try:
            result = kernel.command(job.actor, work, *job.args) if job.actor else work(*job.args)
        except Exception as error:
            if job.awaited and isinstance(error, Refused):
                self._note(job, error, seen)
            elif job != FAULT and not self._violation:
                self._violation = (
                    error if isinstance(error, Violation) else Violation(UNHANDLED, f"{job.work} raised {error!r}")
                )
                self._violation.__cause__ = None if isinstance(error, Violation) else error
            raise
        self._note(job, result, seen)
        return result

    def seal(self) -> bool:
        return bool(self.apply(SEAL))

    def start_over(self) -> None:
        """Forget what the batch has done so far, as the driver has rolled it back."""
        self._applied = []
        self.snapshotter.rolled_back()

    def _note(self, job: NamedJob, result: object, seen: int) -> None:
        before = self._applied[-1].after if self._applied else self.db
        after = self.snapshotter.preview(like=before)
        self._applied.append(AppliedJob(job, result, before, after, self.kernel.store.effects[seen:]))

    def _was_answered(self, receipts: list[Receipt]) -> bool:
        told = [each.outcomes for each in receipts if not any(isinstance(o, PlantedFault) for o in each.outcomes)]
        results = [applied.result for applied in self._applied if applied.job.awaited]
        return len(told) == len(results) and all(len(a) == 1 and a[0] is b for a, b in zip(told, results, strict=True))

    def _fault(self) -> None:
        self.kernel.configure(SAM.id, "assignment_limit", 31)
        self.kernel.bots.add("faulty", None, None)
        raise PlantedFault

    def _follow(self, applied_jobs: list[AppliedJob]) -> None:
        if self.transcript is not None:
            self.transcript += applied_jobs
        for applied in applied_jobs:
            for oracle in self.state.oracles.values():
                oracle.see(applied, self)
            for effect in applied.effects:
                self._queue(effect)
            self.hand_back(applied)

    def _queue(self, effect: object) -> None:
        match effect:
            case Deliver():
                self.in_engine(effect.session.session_id).effects.append(Parcel.of(effect.delivery))
            case Cancel():
                self.in_engine(effect.session_id).effects.append(effect)
            case Send():
                self.state.sends.append(effect)

    def hand_back(self, applied: AppliedJob) -> None:
        """Hand a job's result to the Session that it came from."""
        job, result = applied.job, applied.result
        session = self.state.sessions.get(job.session_id or "")
        if session is None:
            return
        if job.work in ("feed", "cancelled") and not job.late:
            session.heard = [*session.heard, job][-REMEMBERED_EVENTS:]
        elif applied.code in ("assignment-capacity", "chain-budget") and session.turn:
            session.refusal = applied.code
        elif job.work == "boundary" and job.args[1] == session.turn:
            if isinstance(result, Delivery):
                session.pulled = Parcel.of(result)
                if not session.stalled:
                    session.proceed()
            elif result is None:
                session.begin_step(session.queued(Primitive.STEER))

    def lose_memory(self) -> None:
        """Leave the kernel as a new process would find it."""
        self.kernel.store.forget()
        self.kernel.store.last_id = 0
        self._put_back(pickle.loads(self._blank))

    # For searches

    def memory(self) -> list[object]:
        """All that the kernel and its driver keep in memory, beside the store's caches and its counter."""
        dirty = [module.dirty for module in self.kernel.modules]
        return [dirty, self.connected, vars(self.kernel.life), self.driver.alarm_at]

    def save(self) -> Saved:
        return Saved(self.db, pickle.dumps((self.state, self.kernel.store.last_id, self.memory())))

    def restore(self, saved: Saved) -> None:
        self._from_driver = []
        self.snapshotter.put_back(saved.picture)
        self.db = saved.picture
        self.state, self.kernel.store.last_id, memory = pickle.loads(saved.rest)
        self._put_back(memory)

    def _put_back(self, memory: list[Any]) -> None:
        dirty, self.kernel[Outbox].connected, life, alarm_at = memory
        for module, keys in zip(self.kernel.modules, dirty, strict=True):
            module.dirty = keys
        vars(self.kernel.life).update(life)
        self.driver.put_back(alarm_at)
