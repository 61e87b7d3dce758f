"""A read-only view of a profile. It takes no lease, so it works beside a running Host or without one."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .kernel.kernel import Kernel
from .schema import DATABASE


class Reader:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._kernel = Kernel(self.folder / DATABASE, time.time, readonly=True)

    @contextmanager
    def snapshot(self) -> Iterator[Kernel]:
        """The kernel's queries, on one committed state. Keep it short: an open snapshot holds back the WAL."""
        store = self._kernel.store
        try:
            with store.connection:
                yield self._kernel
        finally:
            store.forget()

    def close(self) -> None:
        self._kernel.store.close()
