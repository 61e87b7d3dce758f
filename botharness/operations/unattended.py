"""A profile held for a change while no Host runs. It has no engine, so it starts nothing and reconciles nothing."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import cast

from ..clock import SystemClock
from ..effects import Cancel
from ..host import Host
from ..host.engine_link import EngineLink
from ..host.pump import Pump
from ..kernel import Kernel
from ..schema import DATABASE
from ..store.lease import Lease
from .access import Folder, existing


@asynccontextmanager
async def unattended(folder: Folder) -> AsyncIterator[Host]:
    """A Host that takes commands. What they set off is stored, and happens when a real one opens."""
    path = existing(folder)
    with closing(Lease(path)):
        kernel = Kernel(path / DATABASE, time.time)
        kernel.halt()
        pump = Pump(path, kernel, SystemClock())
        pump.effects[Cancel] = lambda effect: None  # Reconciliation brings a stopping Session to rest.
        try:
            yield Host(pump, cast(EngineLink, None))
        finally:
            await pump.close()
