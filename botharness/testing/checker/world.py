"""The real kernel on an in-memory SQLite database, and all around it as plain data.

This stands in for the Host: it applies jobs, seals, commits, and queues the effects. Nothing here
runs by itself, so every order in which things can happen is some order of moves.
"""

import pickle
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeVar

from attrs import define, field

from ...engines.protocol import Delivery, Finding, Primitive, ToolCall
from ...errors import Refused
from ...kernel.effects import Alarm, Cancel, Deliver, Send
from ...kernel.kernel import Kernel
from ...modules.inbox.policy import Policy
from ...tools import Tool
from ...values import ids
from ...values.items import Actor, ActorKind
from .engine import REMEMBERED_EVENTS, Job, Parcel, Session
from .picture import Camera, Picture, number
from .steps import Violation, require

EPOCH = 1_800_000_000.0
FIRST_ID = 1000
"""Ids have four digits and times ten, so either can be found in the text of a state."""
SEAL = Job("seal")
SAM = Actor("sam", ActorKind.HUMAN)
UNHANDLED = "The kernel handles every event."
VOLATILE = ("stirred", "halted", "connected")
"""All that the kernel's modules keep in memory, beside the store's cache and its counter."""

Kind = TypeVar("Kind", bound="Oracle")


@define(slots=False)
class Happening:
    """A job that is being committed, with all that came of it. The seal of each commit is one too."""

    job: Job
    result: Any
    before: Picture
    after: Picture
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
        return args[0] if work == "restart" else {args[0]: args[1]} if work == "reconciled" else {}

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
    """Follows what crosses the kernel's edge, and says what must come of it. It never asks a guard.

    Its fields are part of the state, so it should forget what no longer matters.
    """

    __slots__ = ()

    def see(self, happening: Happening, world: "World") -> None:
        """Called for each job of a commit, in order, and then for its seal."""

    def check(self, world: "World") -> None:
        """Called after each step."""


@define
class State:
    """All that is outside the database. `batch` holds the jobs that will share the next commit, if any will."""

    oracles: dict[type, Oracle]
    now: float = EPOCH
    sessions: dict[str, Session] = field(factory=dict)
    sends: list[Send] = field(factory=list)
    batch: list[Job] | None = None
    alarm: float | None = None
    host: str = "open"
    notes: dict[str, Any] = field(factory=dict)
    """For the moves of other areas and of subclasses. It is saved, restored and fingerprinted with the rest."""


class Saved(NamedTuple):
    picture: Picture
    rest: bytes


class World:
    oracles: ClassVar[tuple[type[Oracle], ...]] = ()
    policy: ClassVar[Policy] = Policy()

    def __init__(self) -> None:
        super().__init__()
        self.state = State({oracle: oracle() for oracle in self.oracles})
        self.kernel = Kernel(None, lambda: self.state.now)
        self.kernel.inbox.policy.rules = self.policy
        self.kernel.store.set_setting("id_floor", FIRST_ID)
        self.kernel.store.last_id = FIRST_ID
        self.camera = Camera(self.kernel.store)
        self.db = self.camera.take()
        """The database as last committed."""
        self.transcript: list[Happening] | None = None
        self._volatile = [
            (module, name)
            for module in vars(self.kernel).values()
            for name in VOLATILE
            if name in getattr(module, "__dict__", ())
        ]
        self._blank = pickle.dumps(self.memory())

    # Looking

    def oracle(self, kind: type[Kind]) -> Kind:
        oracle = self.state.oracles[kind]
        assert isinstance(oracle, kind)
        return oracle

    def name(self, id: int | str) -> str:
        return self.db.names[id if isinstance(id, int) else number(id)]

    def session(self, name: str) -> Session:
        return self.state.sessions[f"{ids.SESSION}{self.db.named('sessions', name).id}"]

    def in_engine(self, session_id: str) -> Session:
        return self.state.sessions.setdefault(session_id, Session(session_id, self.db.session(session_id) is not None))

    def event_id(self, name: str) -> str:
        return f"{ids.EVENT}{self.db.named('events', name).id}"

    def bot_of(self, session: Session) -> int:
        return int(self.db.sessions[number(session.id)].bot)

    def bots(self) -> list[str]:
        """The bots that the application can now address."""
        return [row.name for row in self.db.bots.values() if not row.removed] if self.state.host == "open" else []

    def sessions(self) -> Iterator[tuple[str, Session]]:
        if self.state.host != "down":
            for id, session in self.state.sessions.items():
                yield self.name(id), session

    def turns(self, *, assignment: bool | None = None) -> Iterator[tuple[str, Session]]:
        """The Sessions whose agent can act: it is in a turn, and not waiting for a commit."""
        waiting = {job.session_id for job in self.state.batch or () if job.awaited}
        for name, session in self.sessions():
            if session.turn and session.id not in waiting and assignment in (None, session.is_assignment):
                yield name, session

    @property
    def is_settled(self) -> bool:
        """Whether the kernel is running, and has committed all that it was given."""
        return self.state.host == "open" and self.state.batch is None and not self.db.setting("paused")

    # Acting

    def command(self, work: str, *args: object) -> None:
        self.submit(Job(work, args, awaited=True, actor=SAM.id))

    def call(self, session: Session, tool: Tool[Any], *, turn: str | None = None, subagent: str | None = None) -> None:
        call = ToolCall(session.id, turn or session.turn or "", tool.tool_name, tool.arguments(), subagent)
        self.ask_host(session, "call", call)

    def ask_host(self, session: Session, work: str, *args: object) -> None:
        """An agent's request goes behind all that its engine has emitted, and shares their commit."""
        news, session.news = session.news, []
        self.submit(*news, Job(work, args, session.id, awaited=True))

    def submit(self, *jobs: Job) -> None:
        if self.state.batch is None:
            self.transact(list(jobs))
        else:
            self.state.batch += jobs

    def transact(self, jobs: list[Job], *, fails: bool = False) -> None:
        store, happenings, before = self.kernel.store, [], self.db
        store.begin()
        try:
            for job in (*jobs, SEAL):
                seen = len(store.effects)
                result = self._apply(job)
                store.flush()
                happenings.append(Happening(job, result, before, before := self.camera.take(), store.effects[seen:]))
        except BaseException:
            fails = True
            raise
        finally:
            if fails:
                store.rollback()
                self.camera.rolled_back()
        if fails:
            before, self.db = self.db, self.camera.take()
            require(self.db.tables == before.tables, 8, "A commit that failed left something behind.")
            return
        store.commit()
        store.take_effects()
        self.db = before
        if self.transcript is not None:
            self.transcript += happenings
        for happening in happenings:
            for oracle in self.state.oracles.values():
                oracle.see(happening, self)
            for effect in happening.effects:
                self.perform(effect)
            self.hand_back(happening)

    def perform(self, effect: object) -> None:
        """Queue an effect, as the Host does after its commit."""
        state = self.state
        match effect:
            case Deliver():
                self.in_engine(effect.session.session_id).effects.append(Parcel.of(effect.delivery))
            case Cancel():
                self.in_engine(effect.session_id).effects.append(effect)
            case Send():
                state.sends.append(effect)
            case Alarm():
                state.alarm = min(effect.at, state.alarm or effect.at)

    def hand_back(self, happening: Happening) -> None:
        """Hand a job's result to the Session that it came from."""
        job, result = happening.job, happening.result
        session = self.state.sessions.get(job.session_id or "")
        if session is None:
            return
        if job.work in ("feed", "cancelled") and not job.late:
            session.heard = [*session.heard, job][-REMEMBERED_EVENTS:]
        elif happening.code in ("assignment-capacity", "chain-budget") and session.turn:
            session.refusal = happening.code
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
        self._recall(pickle.loads(self._blank))

    # For searches

    def memory(self) -> list[object]:
        return [getattr(module, name) for module, name in self._volatile]

    def save(self) -> Saved:
        return Saved(self.db, pickle.dumps((self.state, self.kernel.store.last_id, self.memory())))

    def restore(self, saved: Saved) -> None:
        self.camera.put_back(saved.picture)
        self.db = saved.picture
        self.state, self.kernel.store.last_id, memory = pickle.loads(saved.rest)
        self._recall(memory)

    def _recall(self, memory: list[object]) -> None:
        for (module, name), value in zip(self._volatile, memory, strict=True):
            setattr(module, name, value)

    def _apply(self, job: Job) -> object:
        kernel = self.kernel
        work = attrgetter(job.work)(self if job.work.startswith("_") else kernel)
        try:
            return kernel.command(job.actor, work, *job.args) if job.actor else work(*job.args)
        except Violation:
            raise
        except Exception as error:
            if job.awaited and isinstance(error, Refused):
                return error
            raise Violation(UNHANDLED, f"{job.work} raised {error!r}") from error
