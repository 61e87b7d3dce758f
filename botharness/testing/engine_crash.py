"""A real process that runs an engine and dies of SIGKILL at a chosen point of a delivery."""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Callable
from enum import StrEnum
from multiprocessing.connection import Connection
from pathlib import Path

from ..engines.protocol import Accepted, Engine, EngineEvent, Primitive, RunEnded, StepStarted, TurnEnded, TurnStarted
from .engine_fake_host import WAIT_SECONDS, Stage
from .engine_script import Cue


class Moment(StrEnum):
    """A point at which to kill a run, in which followup `a` starts a turn and steer `b` enters its second step."""

    DELIVERING = "delivering"
    ACCEPTED = "accepted"
    TURN_STARTED = "turn-started"
    CALLING = "calling"
    QUEUED = "queued"
    STEP_STARTED = "step-started"
    TURN_ENDED = "turn-ended"
    RUN_ENDED = "run-ended"


_AT_EVENT = {
    Accepted: Moment.ACCEPTED,
    TurnStarted: Moment.TURN_STARTED,
    StepStarted: Moment.STEP_STARTED,
    TurnEnded: Moment.TURN_ENDED,
    RunEnded: Moment.RUN_ENDED,
}


async def crash(make_engine: Callable[[], Engine], folder: Path, moment: Moment) -> list[EngineEvent]:
    """Run an engine in a new process, kill it at `moment`, and return the events that it had emitted."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_until_killed, args=(make_engine, folder, moment, sender))
    process.start()
    try:
        await asyncio.to_thread(process.join, WAIT_SECONDS)
        if process.exitcode != -signal.SIGKILL or not receiver.poll():
            raise AssertionError(f"The engine's process did not reach `{moment}` (exit code {process.exitcode}).")
        events: list[EngineEvent] = receiver.recv()
        return events
    finally:
        process.kill()
        process.join()
        receiver.close()
        sender.close()


def _run_until_killed(make_engine: Callable[[], Engine], folder: Path, moment: Moment, sender: Connection) -> None:
    class KilledHost(Stage):
        """A fake Host that kills its own process at `moment`."""

        def reach(self, now: Moment | None) -> None:
            if now is moment:
                sender.send(self.events)
                os.kill(os.getpid(), signal.SIGKILL)

        def emit(self, event: EngineEvent) -> None:
            super().emit(event)
            if not isinstance(event, StepStarted) or event.delivery_ids:
                self.reach(_AT_EVENT.get(type(event)))

    async def run() -> None:
        async with KilledHost(folder, make_engine()) as host:
            asyncio.get_running_loop().call_soon(host.reach, Moment.DELIVERING)
            call = await host.begin("a")
            host.reach(Moment.CALLING)
            await host.deliver("b", Primitive.STEER)
            host.reach(Moment.QUEUED)
            call.answer(Cue.STEP)
            await host.finish()

    asyncio.run(run())
