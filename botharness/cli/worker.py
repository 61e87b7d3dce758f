"""The work of `botharness worker`: load the agents, connect to Temporal, and play turns until a signal comes."""

import asyncio
import logging
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..engines.protocol import Role
from ..errors import Refused, needs_extra
from .logs import log_to_stderr

with needs_extra("temporal"):
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig

    from ..engines.temporal import run_worker


def work(
    module: str, task_queue: str, address: str | None, namespace: str | None, max_assignments: int, only: str | None
) -> None:
    agents = _load(module)
    log_to_stderr()
    logging.getLogger("botharness").setLevel(logging.INFO)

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


def _load(name: str) -> ModuleType:
    path = Path(name)
    if path.suffix == ".py" and not path.is_file():
        raise Refused("agents-not-found", f"There is no file {name}. Give the file or module that has the agents.")
    folder, dotted = (path.parent, path.stem) if path.suffix == ".py" else (Path(), name)
    if not all(part.replace("-", "_").isidentifier() for part in dotted.split(".")):
        raise Refused("agents-not-found", f"{name!r} is neither a module's name nor a .py file. Give one of those.")
    sys.path.insert(0, str(folder.absolute()))
    try:
        module = import_module(dotted)
    except ModuleNotFoundError as error:
        message = f"{name} cannot be imported: {error}. Check the name, the current folder and what is installed."
        raise Refused("agents-not-found", message) from error
    if missing := [f"`{role}`" for role in Role if not hasattr(module, role)]:
        raise Refused("agents-not-found", f"{name} has no {' and no '.join(missing)}. Define both agents there.")
    return module


async def connect(address: str | None, namespace: str | None) -> Client:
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
