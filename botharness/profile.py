"""Opening a profile's database as a kernel with every module: for its one writer, or for any number of readers."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .kernel.kernel import DATABASE, Kernel, format_of
from .kernel.module import Module
from .modules import BUILT_IN
from .modules.applications.installed import Installed
from .store.database import refusing

FORMAT = format_of(BUILT_IN)


def open_kernel(path: Path | None, clock: Callable[[], float], modules: Sequence[type[Module]] | None = None) -> Kernel:
    """The kernel of a writer, migrated. With `modules` None it is not a Host's, and needs none of the application's."""
    kernel = Kernel(path, clock, BUILT_IN)
    try:
        with refusing(path):
            if modules is not None:
                kernel[Installed].install(modules)
            kernel[Installed].add_absent()
    except BaseException:
        kernel.store.close()
        raise
    return kernel


class Reader:
    """A read-only view of a profile. It takes no lease, so it works beside a running Host or without one."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._kernel = Kernel(self.folder / DATABASE, time.time, BUILT_IN, readonly=True)

    @contextmanager
    def snapshot(self) -> Iterator[Kernel]:
        """The kernel's queries, on one committed state. Keep it short: an open snapshot holds back the WAL."""
        store = self._kernel.store
        store.refresh()
        store.forget()
        try:
            with store.connection:
                self._kernel[Installed].add_absent()
                yield self._kernel
        finally:
            store.forget()

    def close(self) -> None:
        self._kernel.store.close()
