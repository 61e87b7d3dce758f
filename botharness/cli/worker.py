"""The work of `botharness worker`: load the agents, connect to Temporal, and run turns until a signal comes."""

import asyncio
import signal
from contextlib import suppress
from types import ModuleType

from ..engines.protocol import Role
from ..engines.temporal import run_worker
from ..engines.temporal.workflows import connect
from ..errors import Refused
from ..values.imports import load_module
from .logs import log_to_stderr


def work(
    module: str, task_queue: str, address: str | None, namespace: str | None, max_assignments: int, only: str | None
) -> None:
    agents = _load_agents(module)
    log_to_stderr(verbose="botharness")

    async def serve() -> None:
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await run_worker(
            await connect(address, namespace),
            task_queue=task_queue,
            orchestrator=agents.orchestrator,
            assignment=agents.assignment,
            max_assignments=max_assignments,
            only=only,
        )

    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(serve())


def _load_agents(source: str) -> ModuleType:
    try:
        module = load_module(source, wanted="the agents")
    except Refused as refusal:
        if refusal.code != "not-found":
            raise
        raise Refused("agents-not-found", refusal.message) from refusal
    if missing := [f"`{role}`" for role in Role if not hasattr(module, role)]:
        raise Refused("agents-not-found", f"{source} has no {' and no '.join(missing)}. Define both agents there.")
    return module
