"""The Temporal worker, which takes turns from a task queue and runs them.

Agents run on the caller's event loop, as they do under `LocalEngine`. All talk with Temporal runs on
a second loop in a thread of its own, so an agent that computes for minutes keeps its heartbeat.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from ...errors import Refused
from ...tools.base import checked_choice
from ...values.text import checked_int, checked_name
from ..local.engine import UNWIND_SECONDS
from ..protocol import Outcome, Role, TurnEnded
from ..turn import Agent, Turn, checked_agents, enter_agents, run_turn
from . import workflows
from .host_client import HostClient
from .messages import RpcRequest, RpcResponse, Ticket, decode, split
from .port import RemotePort

GRACE_SECONDS = 5.0
HEARTBEAT_SECONDS = 1.0
"""A cancel reaches a turn in the answer to a heartbeat."""

_MAX_SLOTS = 10_000

logger = logging.getLogger("botharness.temporal")


async def run_worker(
    client: Client,
    *,
    task_queue: str,
    orchestrator: Agent,
    assignment: Agent,
    max_assignments: int = 32,
    only: str | None = None,
) -> None:
    """Run turns for every `TemporalEngine` on `task_queue`, at most `max_assignments` of Assignments at a time.

    `only` is "orchestrator" or "assignment", for a worker that takes no turns of the other role.
    It runs until it is cancelled. Running turns then get 5 s, and are interrupted after that.
    An agent that is an async context manager is entered first, and left last.
    """
    client, task_queue = workflows.checked_client(client), checked_name("task_queue", task_queue)
    checked_int("max_assignments", max_assignments, 1, _MAX_SLOTS)
    agents = checked_agents(orchestrator, assignment)
    if only is not None:
        role = checked_choice("only", only, Role)
        agents = {role: agents[role]}
    loop, closing = asyncio.get_running_loop(), Future[None]()

    @activity.defn(name=workflows.TURN)
    async def take_turn(ticket: bytes) -> None:
        await _WorkerTurn(client, decode(ticket, Ticket), agents, loop).run()

    @activity.defn(name=workflows.ROLL_CALL)
    async def answer_roll_call() -> None:
        pass

    def polling(queue: str, serve: Callable[..., object], slots: int = _MAX_SLOTS) -> Worker:
        return Worker(
            client,
            task_queue=queue,
            activities=[serve],
            max_concurrent_activities=slots,
            # Temporal serves the poll that has waited longest, so with one each, workers take turns in turn.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(seconds=GRACE_SECONDS),
        )

    async def poll() -> None:
        slots = {Role.ORCHESTRATOR: _MAX_SLOTS, Role.ASSIGNMENT: max_assignments}
        workers = [polling(workflows.turn_queue(task_queue, role), take_turn, slots[role]) for role in agents]
        workers += [polling(workflows.roll_call_queue(task_queue, role), answer_roll_call) for role in agents]
        await _run_all(workers, task_queue, asyncio.wrap_future(closing))

    await workflows.check_namespace(client)
    async with AsyncExitStack() as stack:
        await enter_agents(stack, agents.values())
        thread = ThreadPoolExecutor(1, "botharness-temporal")
        stack.callback(thread.shutdown, wait=False)
        polled = loop.run_in_executor(thread, asyncio.run, poll())
        try:
            await asyncio.shield(polled)
        finally:
            closing.set_result(None)
            await asyncio.wait([polled])


async def _run_all(workers: Sequence[Worker], task_queue: str, closing: asyncio.Future[None]) -> None:
    running = [asyncio.create_task(worker.run()) for worker in workers]
    logger.info("Taking turns from task queue %r", task_queue)
    await asyncio.wait([*running, closing], return_when=asyncio.FIRST_COMPLETED)
    # Bounded, because the SDK would wait for a server that is down.
    with suppress(TimeoutError):
        async with asyncio.timeout(GRACE_SECONDS + UNWIND_SECONDS + 2):
            await asyncio.gather(*(worker.shutdown() for worker in workers))
    if errors := [error for task in running if task.done() and (error := task.exception())]:
        raise Refused("temporal-error", f"The worker cannot poll task queue {task_queue!r}: {errors[0]}") from errors[0]


class _WorkerTurn:
    """A turn that this worker has taken. `run` is on Temporal's event loop, and `_run_agent` on the agents'."""

    def __init__(
        self, client: Client, ticket: Ticket, agents: Mapping[Role, Agent], agents_loop: asyncio.AbstractEventLoop
    ) -> None:
        self._client = client
        self._timeout = ticket.timeout
        self._agents = agents
        self._agents_loop = agents_loop
        self._loop = asyncio.get_running_loop()
        self._host = HostClient(client, ticket, self._interrupt)
        self._interrupted = False
        self._running: asyncio.Task[object] | None = None

    async def run(self) -> None:
        workflow_id = activity.info().workflow_id or ""
        lease = asyncio.create_task(self._watch_host(workflow_id))
        heartbeat = asyncio.create_task(self._heartbeat())
        acting = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._run_agent(), self._agents_loop))
        try:
            await asyncio.shield(acting)
        except asyncio.CancelledError:
            self._interrupt()
            # An agent that runs on keeps its slot, since it may be using the processor, until the worker closes.
            while not acting.done() and not activity.is_worker_shutdown():
                await asyncio.wait([acting], timeout=HEARTBEAT_SECONDS)
            await asyncio.wait([acting], timeout=UNWIND_SECONDS)
        finally:
            self._host.close()
            heartbeat.cancel()
            if not lease.cancel():
                # The next Host waits for this before it resumes the Session.
                await workflows.terminate(self._client, workflow_id, "The worker lost its Host.")

    async def _heartbeat(self) -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _watch_host(self, workflow_id: str) -> None:
        await workflows.until_cut_off(self._client, workflow_id, self._timeout)
        logger.warning("Workflow %s has lost its Host; cancelling its turn", workflow_id)
        self._host.close()

    async def _run_agent(self) -> None:
        try:
            turn = await RemotePort(self._send).open(self._client.identity)
        except Refused:
            return  # The Host has gone, or has given this turn to another worker.
        if self._interrupted:
            ended = TurnEnded(turn.session_id, turn.id, Outcome.INTERRUPTED)
        else:
            self._running = asyncio.current_task()
            ended = await run_turn(self._agent, turn)
            self._running = None
        await self._send(RpcRequest("end", [ended.outcome, ended.text, ended.code]))

    async def _agent(self, turn: Turn) -> str | TurnEnded | None:
        if turn.workspace and not turn.workspace.is_dir() and await turn.port.workspace_grant():
            raise Refused(
                "workspace-missing",
                f"Worker {self._client.identity} has no folder {turn.workspace}. "
                "Mount each Workspace on every worker, at the path that it has on the Host.",
            )
        return await self._agents[turn.session.role](turn)

    def _send(self, call: RpcRequest) -> asyncio.Future[RpcResponse]:
        parts = split(call)
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._host.ask(parts), self._loop))

    def _interrupt(self) -> None:
        self._agents_loop.call_soon_threadsafe(self._cancel_once)

    def _cancel_once(self) -> None:
        if self._running and not self._interrupted:
            self._running.cancel()
        self._interrupted = True
