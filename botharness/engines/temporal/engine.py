"""The home of `TemporalEngine`, a `LocalEngine` whose one agent hands each turn to a worker.

The queue, the Session log and the Session's state stay in the profile. Temporal carries a turn while
it runs and keeps nothing that is needed afterwards, so its limits on history and retention bind no Session.
"""

import asyncio
import logging
from collections.abc import Collection, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self
from uuid import uuid4

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import TemporalError
from temporalio.worker import Worker

from ...errors import Refused, invalid
from ...values.text import checked_name
from ..local import LocalEngine
from ..local.engine import UNWIND_SECONDS
from ..protocol import Outcome, Role, TurnEnded
from ..turn import Turn
from . import workflows
from .messages import TURN_GONE, Ticket, encode, unpack
from .remote_turn import WORKER_RECORD, RemoteTurn

OFFERS = 3
"""How often a turn is offered, if workers take it and are lost before they ask for its input."""

_CLOSE_SECONDS = 3.0
_REPOLL_SECONDS = 5.0
_SLOTS = 10_000
"""A request holds a workflow task until it is answered. This is room for the full windows of a thousand turns."""
_LOST = "The worker that ran this turn was lost, or cut off from the Host. Its work may be partly done."

logger = logging.getLogger("botharness.temporal")


class TemporalEngine(LocalEngine):
    """An engine that runs each turn on one of the workers that `run_worker` keeps on `task_queue`.

    A turn is interrupted when its worker and the Host have been out of touch for `timeout` seconds.
    It waits for a busy worker as long as it takes, and fails if none is there for `worker_wait` seconds.
    `models` is the names that an Assignment may ask for; by default, any.
    """

    unreached = ("The turns in Temporal's workflow histories, until the namespace's retention period ends.",)

    def __init__(
        self,
        client: Client,
        *,
        task_queue: str,
        models: Collection[str] | None = None,
        timeout: float = 15,
        worker_wait: float = 60,
    ) -> None:
        for name, seconds in ("timeout", timeout), ("worker_wait", worker_wait):
            if type(seconds) not in (int, float) or not 3 <= seconds <= 86_400:
                raise invalid(name, "must be a number of seconds from 3 to 86,400")
        agent = _RemoteAgent(
            workflows.checked_client(client), checked_name("task_queue", task_queue), timeout, worker_wait
        )
        super().__init__(orchestrator=agent, assignment=agent, models=models)


class _RemoteAgent:
    """An agent that hands each turn to a worker. While it is entered, it serves the Host's own task queue."""

    def __init__(self, client: Client, task_queue: str, timeout: float, worker_wait: float) -> None:
        self._client = client
        self._task_queue = task_queue
        self._timeout = timeout
        self._worker_wait = worker_wait
        self._remote_turns: dict[str, RemoteTurn] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        await workflows.check_namespace(self._client)
        self._orphans_end = asyncio.get_running_loop().time() + self._timeout
        self._worker = self._new_worker()
        self._serving = asyncio.create_task(self._serve())
        return self

    async def __aexit__(self, *_: object) -> None:
        # Both waits are bounded, because a server that is down must not keep the Host from closing.
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSE_SECONDS)
        await _first_of(self._spawn(self._worker.shutdown()), timeout=_CLOSE_SECONDS)
        for task in (*self._tasks, self._serving):
            task.cancel()

    async def __call__(self, turn: Turn) -> TurnEnded:
        await self._wait_for_orphan(turn)
        for _ in range(OFFERS):
            if isinstance(outcome := await self._offer(turn), TurnEnded):
                return outcome
        message = f"This turn was offered {OFFERS} times on task queue {self._task_queue!r}, and never began: {outcome}"
        raise Refused("temporal-error", message, retryable=True)

    async def _offer(self, turn: Turn) -> TurnEnded | str:
        """Offer the turn to the workers once. Return how it ended, or why no agent ever saw it."""
        remote = RemoteTurn(turn)
        self._remote_turns[remote.id] = remote
        workflow = self._spawn(self._run_workflow(turn, remote))
        watch = self._spawn(self._watch(turn.session.role, remote))
        try:
            await _first_of(remote.ended, workflow, watch)
            if watch.done():
                watch.result()
        except asyncio.CancelledError:
            if remote.taken.done():
                remote.stop()
                self._spawn(self._cancel(remote))
                # Keep serving the turn while the agent unwinds, so that it can save its state.
                await _first_of(remote.ended, workflow, timeout=UNWIND_SECONDS - 1)
            if not remote.ended.done():
                raise
        finally:
            watch.cancel()
            self._remote_turns.pop(remote.id).close()
            self._spawn(self._end_workflow(remote, workflow))
        if remote.ended.done():
            return remote.ended.result()
        cause: str = workflow.result() if workflow.done() else "no answer through Temporal"
        if not remote.taken.done():
            return cause
        logger.warning("Session %s lost its worker: %s", turn.session_id, cause, extra={"session_id": turn.session_id})
        return TurnEnded(turn.session_id, turn.id, Outcome.INTERRUPTED, _LOST)

    async def _run_workflow(self, turn: Turn, remote: RemoteTurn) -> str:
        """Return when the turn's workflow is over, and say how it ended."""
        try:
            await workflows.run_workflow(
                self._client,
                workflows.TURN,
                workflows.turn_queue(self._task_queue, turn.session.role),
                encode(Ticket(self._host_queue, remote.id, self._timeout)),
                self._timeout,
                id=remote.workflow_id,
                queue=self._host_queue,
                limit=workflows.LONGEST_TURN,
            )
        except TemporalError as error:
            return str(_root_of(error))
        return "the worker gave it up"

    async def _watch(self, role: Role, remote: RemoteTurn) -> None:
        """Raise if there is no worker to take the turn, and return if the turn is cut off once taken."""
        delay = min(self._timeout, self._worker_wait) / 2
        while not await _first_of(remote.taken, timeout=delay):
            roll_call = self._spawn(self._has_worker(role, self._worker_wait - delay))
            try:
                await _first_of(remote.taken, roll_call)
            finally:
                roll_call.cancel()
            if not remote.taken.done() and not roll_call.result():
                raise Refused(
                    "no-worker",
                    f"No {role} worker answered on task queue {self._task_queue!r} for {self._worker_wait:g} s. "
                    "Start one with `botharness worker`, and check that the Temporal server is up.",
                    retryable=True,
                )
        await workflows.until_cut_off(self._client, remote.workflow_id, self._timeout)

    async def _has_worker(self, role: Role, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                await workflows.run_workflow(
                    self._client,
                    workflows.ROLL_CALL,
                    workflows.roll_call_queue(self._task_queue, role),
                    self._timeout,
                    id=f"botharness/roll-call/{uuid4().hex}",
                    queue=self._host_queue,
                    limit=timedelta(seconds=seconds),
                )
        except (TemporalError, TimeoutError):
            return False
        return True

    async def _cancel(self, remote: RemoteTurn) -> None:
        with suppress(TemporalError):  # Then the worker stops when it finds the turn gone.
            await self._client.get_workflow_handle(remote.workflow_id).cancel()

    async def _end_workflow(self, remote: RemoteTurn, workflow: asyncio.Task[str]) -> None:
        """End the turn's workflow if it is still open, since none can go on once the Host has closed."""
        if remote.ended.done():
            await _first_of(workflow, timeout=_CLOSE_SECONDS - 1)
        if workflow.cancel():
            await workflows.terminate(self._client, remote.workflow_id, "The Host is done with this turn.")

    async def _wait_for_orphan(self, turn: Turn) -> None:
        """Wait until a turn that a crashed Host left on a worker has given up, so that the two never act at once.

        It is not cancelled from here, because this profile may be a copy and that turn the original's.
        """
        if asyncio.get_running_loop().time() < self._orphans_end:
            for record in await turn.port.recall(WORKER_RECORD, 1):
                with suppress(TemporalError, TimeoutError):
                    async with asyncio.timeout_at(self._orphans_end):
                        await self._client.get_workflow_handle(record.split()[-1]).result()

    @activity.defn(name=workflows.EXCHANGE)
    async def _exchange(self, payload: bytes) -> bytes:
        frame, data = unpack(payload)
        remote = self._remote_turns.get(frame.line)
        return (await remote.exchange(frame, data) if remote else TURN_GONE).packed()

    def _new_worker(self) -> Worker:
        # Not named after the profile: a restored copy has the same id, and may run beside the original.
        self._host_queue = f"botharness.host.{uuid4().hex}"
        return Worker(
            self._client,
            task_queue=self._host_queue,
            workflows=[workflows.TurnWorkflow, workflows.ExchangeWorkflow, workflows.RollCallWorkflow],
            activities=[self._exchange],
            no_remote_activities=True,
            max_cached_workflows=_SLOTS,
            max_concurrent_workflow_tasks=_SLOTS,
            max_concurrent_local_activities=_SLOTS,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        )

    async def _serve(self) -> None:
        """Poll the Host's queue. The SDK rides out an outage, but not a fault such as a lapsed credential."""
        while True:
            try:
                return await self._worker.run()
            except Exception:
                logger.exception("The Host cannot poll Temporal, and will try again")
            await asyncio.sleep(_REPOLL_SECONDS)
            self._worker = self._new_worker()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _first_of(*futures: asyncio.Future[Any], timeout: float | None = None) -> bool:
    done, _ = await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


def _root_of(error: BaseException) -> BaseException:
    return _root_of(error.__cause__) if error.__cause__ else error
