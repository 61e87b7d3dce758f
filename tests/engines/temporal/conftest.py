import asyncio
from contextlib import AsyncExitStack, suppress
from uuid import uuid4

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from botharness import Host
from botharness.engines.temporal import TemporalEngine, run_worker
from tests.programs import require

from . import agents
from .cluster import Server, Workers

# Far below Temporal's defaults, so that a design whose histories grow fails in a short test.
LIMITS = (
    "limit.historyCount.error=100",
    "limit.historySize.error=2000000",
    "limit.blobSize.error=262144",
    "limit.maxIDLength=255",
)


@pytest.fixture(scope="session")
def server():
    with Server(require("temporal"), settings=LIMITS) as server:
        yield server


class Site:
    """One task queue, with the Hosts and workers that a test puts on it."""

    def __init__(self, address, client, folder, stack):
        self.address = address
        self.client = client
        self.folder = folder
        self.task_queue = f"test-{uuid4().hex}"
        self.processes = stack.enter_context(Workers(address, self.task_queue))
        self._stack = stack

    def work(self, orchestrator=agents.orchestrator, assignment=agents.assignment, **options):
        """Start a worker in this process."""
        options |= {"task_queue": self.task_queue, "orchestrator": orchestrator, "assignment": assignment}
        task = asyncio.create_task(run_worker(self.client, **options))
        self._stack.push_async_callback(dismiss, task)
        return task

    async def move_to_a_new_namespace(self):
        namespace = uuid4().hex
        request = RegisterNamespaceRequest(namespace=namespace, workflow_execution_retention_period={"seconds": 86_400})
        await self.client.workflow_service.register_namespace(request)
        self.client = await Client.connect(self.address, namespace=namespace)

    def opening(self, name="profile", *, clock=None, **options):
        engine = TemporalEngine(self.client, task_queue=self.task_queue, **options)
        return Host.open(self.folder / name, engine=engine, clock=clock)

    async def open(self, name="profile", **options):
        host = await self._stack.enter_async_context(self.opening(name, **options))
        await host.add_bot("ada")
        return host


async def dismiss(worker):
    worker.cancel()
    with suppress(asyncio.CancelledError):
        await worker


@pytest.fixture
async def site(server, tmp_path):
    async with AsyncExitStack() as stack:
        yield Site(server.address, await Client.connect(server.address), tmp_path, stack)
