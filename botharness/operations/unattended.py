"""A profile held for a change while no Host runs. It has no engine, so it starts nothing and reconciles nothing."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import cast

from ..errors import Refused
from ..host import Host
from ..host.engine_link import EngineLink
from ..host.pump import Pump
from ..kernel.effects import Cancel
from ..kernel.kernel import Kernel
from ..schema import DATABASE
from ..store.lease import Lease
from ..values.clock import SystemClock
from .access import Folder, existing, reading
from .files import MANIFEST


@asynccontextmanager
async def unattended(folder: Folder) -> AsyncIterator[Host]:
    """A Host that takes commands. What they set off is stored, and happens when a real one opens."""
    path = existing(folder)
    if (path / MANIFEST).exists():
        message = (
            f"{path} is a backup, which any change would spoil. Make a profile of it with `botharness restore`, "
            f"or delete its {MANIFEST} to give it up as a backup."
        )
        raise Refused("is-a-backup", message)
    with closing(Lease(path)):
        with reading(path):  # It refuses an empty file, of which the writer would make a new profile.
            pass
        kernel = Kernel(path / DATABASE, time.time)
        kernel.halt()
        pump = Pump(path, kernel, SystemClock())
        pump.effects[Cancel] = lambda effect: None  # Reconciliation brings a stopping Session to rest.
        try:
            yield Host(pump, cast(EngineLink, None))
        finally:
            await pump.close()
