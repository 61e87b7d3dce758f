"""What happens to the Host itself: commits, time, closing, crashes and restarts."""

from collections.abc import Iterator

from ....errors import Refused
from ....kernel.bots import Scoping
from ....kernel.life import Life
from ....machines import MACHINES
from ..commits import FAULT, QUERY, PlantedFault
from ..engine import SimulatedSession
from ..jobs import NamedJob
from ..oracles.queries import ask_everything
from ..stepping import to_the_end
from ..steps import move, require
from ..world import SAM, World

_SECONDS = {"moment": 0.75, "hour": 3600.0, "day": 86_400.0}


def _when(condition: object, *options: str) -> tuple[str, ...]:
    return (options or ("",)) if condition else ()


def _is_up(world: World) -> bool:
    return world.state.host != "down"


def _waits_for_own(world: World) -> bool:
    """Whether only an application's timers are set. Those may go on for ever, so draining leaves them."""
    return bool(world.db.timers) and not any(timer.machine in MACHINES for timer in world.db.timers)


def _doubts(world: World) -> Iterator[str]:
    if not _is_up(world):
        yield "all"
        yield from (world.name(row.id) for row in world.db.intents.values() if row.state in ("pending", "sending"))


class HostMoves(World):
    """The moves of the Host and of time."""

    @move(lambda world: _when(_is_up(world) and world.state.batch is None), weight=1.5)
    def share(self) -> None:
        """What comes next will share one commit."""
        self.state.batch = []

    @move(lambda world: _when(world.state.batch is not None), weight=8, free=True)
    def commit(self) -> None:
        """The shared commit succeeds."""
        self.transact(self.state.batch or [])

    @move(lambda world: _when(world.state.batch), weight=0.5)
    def commit_slowly(self) -> None:
        """The shared commit succeeds, and each of its jobs uses up a slice of time."""
        self.transact(self.state.batch or [], slowly=True)

    @move(lambda world: _when(world.state.batch), weight=2)
    def fail_commit(self) -> None:
        """The shared commit fails. Its callers are told, and the events in it are kept."""
        self.transact(self.state.batch or [], fails=True)

    @move(lambda world: _when(world.state.batch, "command", "event", "row"), weight=0.7)
    def fault(self, kind: str) -> None:
        """A {kind} in the shared commit writes something, and then fails."""
        self.submit(NamedJob(FAULT, (kind,), awaited=kind != "event"))

    @move(lambda world: _when(world.state.batch), weight=1)
    def ask_if_busy(self) -> None:
        """In the shared commit, the application asks whether the Host is busy."""
        self.submit(QUERY)

    @move(weight=0.3)
    def look(self) -> None:
        """The application runs every query."""
        if not self.state.has_forgotten:
            ask_everything(self)

    @move(weight=0.05)
    def empty_caches(self) -> None:
        """The store empties its caches."""
        self.kernel.store.forget()

    @move(lambda world: _when(_is_up(world) and world.state.alarm and not _waits_for_own(world)), weight=2, free=True)
    def ring(self) -> None:
        """Time passes until the next deadline."""
        self.state.now, self.state.alarm = max(self.state.now, self.state.alarm or 0), None
        self.driver.ring()
        self.submit_posted()

    @move(lambda world: _when(_is_up(world) and world.state.alarm and _waits_for_own(world)), weight=6)
    def ring_own(self) -> None:
        """Time passes until the next of the application's timers."""
        self.ring()

    @move(lambda _: _SECONDS, weight=0.4)
    def wait(self, span: str) -> None:
        """One {span} passes."""
        self.state.now += _SECONDS[span]

    @move(lambda world: _when(_is_up(world)), weight=0.6)
    def crash(self) -> None:
        """The process dies, and its engine with it."""
        for session in self.state.sessions.values():
            session.come_to_rest()
        self._go_down()

    @move(lambda world: _when(_is_up(world)), weight=0.2)
    def crash_alone(self) -> None:
        """The Host dies, while an engine in another process runs on."""
        self._go_down()

    @move(lambda world: _when(world.state.host == "open" and world.state.batch is None), weight=0.15)
    def wind_down(self) -> None:
        """The Host begins to close, and gives running turns their grace."""
        self.state.host = "closing"
        self.driver.advance("wind_down")

    @move(lambda world: _when(world.state.host == "closing"), weight=0.5)
    def late_command(self) -> None:
        """The application sends a command to the Host that is closing."""
        code = None
        try:
            self.driver.command(SAM.id, self.kernel.resume, SAM.id)
        except Refused as refusal:
            code = refusal.code
        require(code == "host-closed", "A Host that is closing takes no command.", "It took one.")

    @move(lambda world: _when(world.state.host == "open"), weight=0.1)
    def abandon(self) -> None:
        """The Host is cancelled as it opens or runs, and closes with no grace."""
        self.close()

    @move(lambda world: _when(world.state.host == "closing"), weight=4, free=True)
    def close(self) -> None:
        """The grace is over: every run is cancelled, and the Host closes."""
        self.state.host = "halted"
        self.driver.advance("cut_off")
        jobs, self.state.batch = self.state.batch or [], None
        for session in self.state.sessions.values():
            session.cancel()
            jobs += session.news
        self.transact(jobs)
        self.driver.advance("close")
        require(self.kernel.life.state == "closed", 10, "The Host never finished closing.")
        self._go_down()

    @move(lambda world: _when(not _is_up(world)), weight=6, free=True)
    def restart(self) -> None:
        """A new Host opens the profile, and looks up what was unfinished."""
        self._restart(None)

    @move(_doubts, weight=2)
    def restart_unsure(self, about: str) -> None:
        """A new Host opens the profile, and the engine cannot say what became of {about}."""
        self._restart(about)

    @move(lambda world: _when(not _is_up(world), "resumes", "raises"), weight=0.5)
    def restart_and(self, prepare: str) -> None:
        """A new Host opens the profile, and the application's `prepare` {prepare}."""
        self._restart(None, prepare)

    @move(lambda world: _when(not _is_up(world)), weight=0.7)
    def restore_backup(self) -> None:
        """The profile turns out to be a restored backup, so it is paused."""
        for session in self.state.sessions.values():
            session.come_to_rest()
            session.news = []
        self.transact([NamedJob("kernel.fence_copy", (self.kernel.highest_id(),), awaited=True, actor=SAM.id)])

    @move(lambda world: _when(world.state.host == "open" and world.db.setting("paused")), weight=1, free=True)
    def resume(self) -> None:
        """A Human resumes the paused profile."""
        self.command("kernel.resume", SAM.id)

    def write_and_raise(self, kind: str) -> None:
        """The job of `fault`. A `row` is one that SQLite will refuse once it is written."""
        self.kernel.configure(SAM.id, "assignment_limit", 31)
        self.kernel.bots.add(f"faulty-{self.kernel.store.setting('assignment_limit')}", None, None, Scoping.SHARED)
        if kind != "row":
            raise PlantedFault
        self.kernel.timers.set(0, "admission", "elapse", float("nan"))

    def _go_down(self) -> None:
        state = self.state
        state.host, state.batch, state.alarm, state.sends = "down", None, None, []
        for session in state.sessions.values():
            session.effects, session.news, session.heard, session.stalled = [], [], [], False
        self.lose_memory()

    def _restart(self, unsure: str | None, prepare: str = "") -> None:
        def hear(session: SimulatedSession) -> None:
            """Take the news of an engine that outlived the last Host, whose runs end as they are cancelled."""
            news, session.news = session.news, []
            if news:
                self.transact(news)

        self.state.host = "halted"
        self.kernel.life = Life(restored=self.kernel.is_paused())
        ids = [f"d{id}" for id in self.db.intents] + [f"t{row.turn}" for row in self.db.orchestrators.values()]
        unknown = [id for id in ids if id[1:].isdigit() and unsure in ("all", self.db.names.get(int(id[1:]), id))]
        to_the_end(self.reconciler(unknown=unknown, at_rest=hear).recover())
        if prepare == "raises":
            self.close()
            return
        if prepare == "resumes":
            self.command("kernel.resume", SAM.id)
        self.state.host = "open"
        to_the_end(self.driver.start())
