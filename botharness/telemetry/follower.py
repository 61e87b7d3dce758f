"""Follows a Host's commits, and hands what each added to the reporters that have a listener."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Protocol

from ..kernel.journal import AuditEntry, Fact, Transition
from ..kernel.kernel import Kernel
from ..profile import Reader
from .logs import Logs

TEXT_VARIABLE = "BOTHARNESS_TELEMETRY_TEXT"
_BATCH = 100

logger = logging.getLogger("botharness.telemetry")


class Reporter(Protocol):
    """Something that is told of each batch of committed lines."""

    def report(self, kernel: Kernel, lines: Sequence[Fact | Transition], audit: Sequence[AuditEntry]) -> None: ...


@asynccontextmanager
async def reporting(folder: Path, next_commit: Callable[[], asyncio.Event]) -> AsyncIterator[None]:
    """Report what is committed during the block, if logging or OpenTelemetry is set up when it begins."""
    with ExitStack() as stack:
        with_text = os.environ.get(TEXT_VARIABLE, "").strip().lower() in ("1", "true")
        reporters: list[Reporter] = [Logs(with_text)] if Logs.is_heard() else []
        # Whoever has set a provider has imported the API, so without one this imports nothing.
        if "opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules:
            from .otel import opened

            reporters += opened(stack, folder, with_text)
        if not reporters:
            yield
            return
        follower = _Follower(stack.enter_context(closing(Reader(folder))), reporters)
        task = asyncio.create_task(follower.follow(next_commit))
        try:
            yield
        finally:
            task.cancel()
            while follower.advance():
                await asyncio.sleep(0)


class _Follower:
    """A reader's place in the journal and in the audit trail."""

    def __init__(self, reader: Reader, reporters: Sequence[Reporter]) -> None:
        self._reader = reader
        self._reporters = reporters
        with reader.snapshot() as kernel:
            self._line = kernel.journal.end()
            self._entry: int = kernel.journal.audit_end()

    async def follow(self, next_commit: Callable[[], asyncio.Event]) -> None:
        while True:
            commit = next_commit()
            while self.advance():
                await asyncio.sleep(0)
            await commit.wait()

    def advance(self) -> bool:
        """Report one batch, and say whether there may be another. No fault here reaches the Host."""
        try:
            with self._reader.snapshot() as kernel:
                lines, audit = kernel.journal.after(self._line, _BATCH), kernel.journal.audit_after(self._entry, _BATCH)
                self._line = lines[-1].seq if lines else self._line
                self._entry = audit[-1].seq if audit else self._entry
                for reporter in self._reporters if lines or audit else ():
                    try:
                        reporter.report(kernel, lines, audit)
                    except Exception:
                        logger.exception("Part of the journal could not be reported")
                return _BATCH in (len(lines), len(audit))
        except Exception:
            logger.exception("The journal could not be read")
            return False
