"""The workflows that Temporal runs, and the calls that connect to it and start them.

Each workflow is one activity long, so no history grows with a turn or a Session.
The workflows run in the Host's process, on a task queue that is its own until it closes. That queue
is how a worker reaches the Host, and a query to a turn's workflow is answered only while the Host lives.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowQueryRejectedError
from temporalio.common import QueryRejectCondition, RetryPolicy, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import TemporalError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ...errors import Refused, invalid
from ..protocol import Role

TURN, EXCHANGE, ROLL_CALL = "botharness.turn", "botharness.exchange", "botharness.roll-call"
"""Each names a workflow and its activity."""

LONGEST_TURN = timedelta(days=30)
LONGEST_EXCHANGE = timedelta(minutes=1)
"""A request that takes longer is asked for again, under the same number."""
RETRY_SECONDS = 0.25

_ONCE = RetryPolicy(maximum_attempts=1)
_TRANSIENT = {
    RPCStatusCode.ABORTED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,
}


async def connect(address: str | None, namespace: str | None) -> Client:
    """Connect to Temporal. What is not given here comes from its own environment variables and config file."""
    try:
        config = ClientConfig.load_client_connect_config()
    except RuntimeError as error:
        raise Refused("temporal-error", f"Temporal's client settings cannot be read: {error}") from error
    config["target_host"] = address = address or config.get("target_host") or "localhost:7233"
    if namespace:
        config["namespace"] = namespace
    try:
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        message = f"Temporal cannot be reached at {address}. Start it, or give another --address. It said: {error}"
        raise Refused("temporal-unreachable", message) from error


def checked_client(client: object) -> Client:
    if not isinstance(client, Client):
        raise invalid("client", f"must be the result of `await Client.connect(...)`, not {type(client).__name__}")
    return client


async def check_namespace(client: Client) -> None:
    try:
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace), retry=True, timeout=timedelta(seconds=10)
        )
    except RPCError as error:
        message = f"Temporal's namespace {client.namespace!r} cannot be used. Check the server and the name. It said:"
        raise Refused("temporal-error", f"{message} {error}", error.status in _TRANSIENT) from error


def turn_queue(task_queue: str, role: Role) -> str:
    """Return a role's task queue. Each has its own, so Assignments cannot crowd out the Orchestrator."""
    return f"{task_queue}.{role}"


def roll_call_queue(task_queue: str, role: Role) -> str:
    """Return the queue that shows whether a role has a worker. A worker polls it even when its slots are full."""
    return f"{task_queue}.{role}.roll-call"


@workflow.defn(name=TURN, sandboxed=False)
class TurnWorkflow:
    """The workflow in which one worker runs one turn, once."""

    @workflow.run
    async def run(self, task_queue: str, ticket: bytes, timeout: float) -> None:
        await workflow.execute_activity(
            TURN,
            ticket,
            task_queue=task_queue,
            start_to_close_timeout=LONGEST_TURN,
            heartbeat_timeout=timedelta(seconds=timeout),
            retry_policy=_ONCE,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.query
    def is_attended(self) -> bool:
        return True


@workflow.defn(name=EXCHANGE, sandboxed=False)
class ExchangeWorkflow:
    """The workflow that carries a frame to the Host and one back. If it is repeated, the Host answers from memory."""

    @workflow.run
    async def run(self, frame: bytes) -> bytes:
        answer = workflow.execute_local_activity(
            EXCHANGE, frame, start_to_close_timeout=LONGEST_EXCHANGE, retry_policy=_ONCE
        )
        return cast(bytes, await answer)


@workflow.defn(name=ROLL_CALL, sandboxed=False)
class RollCallWorkflow:
    """The workflow that succeeds if any worker is there. Temporal's list of pollers cannot tell busy from dead."""

    @workflow.run
    async def run(self, task_queue: str, timeout: float) -> None:
        await workflow.execute_activity(
            ROLL_CALL, task_queue=task_queue, start_to_close_timeout=timedelta(seconds=timeout)
        )


async def run_workflow(client: Client, name: str, *arguments: object, id: str, queue: str, limit: timedelta) -> Any:
    """Start a workflow at most once, and wait for its result through any outage of the server."""
    while True:
        try:
            with suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    name,
                    args=arguments,
                    id=id,
                    task_queue=queue,
                    execution_timeout=limit,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            return await client.get_workflow_handle(id).result()
        except RPCError as error:
            if error.status not in _TRANSIENT:
                raise
        await asyncio.sleep(RETRY_SECONDS)


async def until_cut_off(client: Client, workflow_id: str, timeout: float) -> None:
    """Return once a turn's workflow has closed, or its Host has not answered through Temporal for `timeout` seconds.

    Host and worker both wait on this, so that they give a turn up at about the same time.
    """
    handle, now = client.get_workflow_handle(workflow_id), asyncio.get_running_loop().time
    with suppress(TimeoutError, WorkflowQueryRejectedError):
        async with asyncio.timeout(timeout) as lease:
            pause = timeout / 5
            while True:
                await asyncio.sleep(pause)
                asked = now()
                try:
                    async with asyncio.timeout(timeout / 3):
                        await handle.query(TurnWorkflow.is_attended, reject_condition=QueryRejectCondition.NOT_OPEN)
                except WorkflowQueryRejectedError:
                    raise
                except (TemporalError, TimeoutError):
                    pause = RETRY_SECONDS
                else:
                    lease.reschedule(asked + timeout)
                    pause = timeout / 5


async def terminate(client: Client, workflow_id: str, reason: str) -> None:
    """End a workflow if the server can be told at once. Nothing depends on this: it also ends by its time limit."""
    with suppress(TemporalError, TimeoutError):
        async with asyncio.timeout(2):
            await client.get_workflow_handle(workflow_id).terminate(reason=reason)
