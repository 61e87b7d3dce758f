"""What happens to the Host itself: commits, time, closing, crashes and restarts."""

from collections.abc import Iterator

from ....engines.protocol import Finding
from ..engine import Job
from ..steps import move
from ..world import SAM, World

_SECONDS = {"moment": 0.75, "hour": 3600.0, "day": 86_400.0}


def _when(condition: object, *options: str) -> tuple[str, ...]:
    return (options or ("",)) if condition else ()


def _is_up(world: World) -> bool:
    return world.state.host != "down"


def _doubts(world: World) -> Iterator[str]:
    if not _is_up(world):
        yield "all"
        yield from (world.name(row.id) for row in world.db.intents.values() if row.state in ("pending", "sending"))


class HostMoves(World):
    @move(lambda world: _when(_is_up(world) and world.state.batch is None), weight=1.5)
    def share(self) -> None:
        """What comes next will share one commit."""
        self.state.batch = []

    @move(lambda world: _when(world.state.batch is not None), weight=8, free=True)
    def commit(self) -> None:
        """The shared commit succeeds."""
        jobs, self.state.batch = self.state.batch or [], None
        self.transact(jobs)

    @move(lambda world: _when(world.state.batch), weight=2)
    def fail_commit(self) -> None:
        """The shared commit fails. Its callers are told, and the events in it are kept."""
        jobs = self.state.batch or []
        self.transact(jobs, fails=True)
        self.state.batch = [job for job in jobs if not job.awaited]

    @move(lambda world: _when(_is_up(world) and world.state.alarm), weight=2, free=True)
    def ring(self) -> None:
        """Time passes until the next deadline."""
        self.state.now, self.state.alarm = max(self.state.now, self.state.alarm or 0), None
        self.submit(Job("tick"))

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
        self.kernel.orchestrators.halted = True

    @move(lambda world: _when(world.state.host == "closing"), weight=4, free=True)
    def close(self) -> None:
        """The grace is over: every run is cancelled, and the Host closes."""
        self.state.host = "halted"
        self.kernel.halt()
        jobs = self.state.batch or []
        for session in self.state.sessions.values():
            session.cancel()
            jobs += session.news
        self.transact(jobs)
        self._go_down()

    @move(lambda world: _when(not _is_up(world)), weight=6, free=True)
    def restart(self) -> None:
        """A new Host opens the profile, and looks up what was unfinished."""
        self._restart(None)

    @move(_doubts, weight=2)
    def restart_unsure(self, about: str) -> None:
        """A new Host opens the profile, and the engine cannot say what became of {about}."""
        self._restart(about)

    @move(lambda world: _when(not _is_up(world)), weight=0.7)
    def restore_backup(self) -> None:
        """The profile turns out to be a restored backup, so it is paused."""
        for session in self.state.sessions.values():
            session.come_to_rest()
            session.news = []
        settings = {"paused": 1, "restored_at_id": max(self.db.events, default=0)}
        self.transact([Job("store.set_setting", pair) for pair in settings.items()])

    @move(lambda world: _when(world.state.host == "open" and world.db.setting("paused")), weight=1, free=True)
    def resume(self) -> None:
        """A Human resumes the paused profile."""
        self.command("resume", SAM.id)

    def _go_down(self) -> None:
        state = self.state
        state.host, state.batch, state.alarm, state.sends = "down", None, None, []
        for session in state.sessions.values():
            session.effects, session.news, session.heard, session.stalled = [], [], [], False
        self.lose_memory()

    def _restart(self, unsure: str | None) -> None:
        self.state.host = "halted"
        self.kernel.halt()
        findings: dict[str, dict[str, Finding]] = {}
        for session_id, delivery_ids in self.kernel.unfinished().items():
            session = self.in_engine(session_id)
            session.cancel()
            findings[session_id] = {
                id: Finding.UNKNOWN if unsure in ("all", self.db.names.get(int(id[1:]), id)) else session.lookup(id)
                for id in delivery_ids
            }
        # An engine that outlived the last Host says that its runs have ended as they are cancelled.
        for session in list(self.state.sessions.values()):
            news, session.news = session.news, []
            if news:
                self.transact(news)
        self.transact([Job("restart", (findings,))])
        self.state.host = "open"
        self.transact([Job("proceed")])
