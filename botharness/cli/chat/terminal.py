"""The chat's terminal. Output goes above the line being typed; on a pipe, input and output are plain text."""

import asyncio
import logging
import re
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress

import click

from ...errors import Refused, needs_extra
from ...values.text import printable

with needs_extra("ai"):
    from prompt_toolkit import PromptSession
    from prompt_toolkit.patch_stdout import patch_stdout


class Terminal:
    """A reader of the Human's lines and a printer of labelled ones."""

    def __init__(self) -> None:
        self.interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._prompt: PromptSession[str] | None = PromptSession() if self.interactive else None

    def message(self, speaker: str, text: str) -> None:
        self._write(f"{speaker}:", text, "cyan")

    def note(self, text: str, *, label: str = "*", colour: str = "bright_black") -> None:
        self._write(label, text, colour)

    def problem(self, text: str) -> None:
        self._write("!", text, "red")

    def redraw(self) -> None:
        if self._prompt:
            self._prompt.app.invalidate()

    def lines(self, summary: Callable[[], str]) -> AsyncIterator[str]:
        """Yield what the Human enters, until the input ends. `summary` is shown under the prompt."""
        return _typed(self._prompt, summary) if self._prompt else _piped()

    def _write(self, label: str, text: str, colour: str) -> None:
        # Later lines are indented, so that no text can pass for a line of ours or of someone else's.
        body = "\n    ".join(map(printable, text.splitlines()))
        click.echo(f"{click.style(printable(label), fg=colour, bold=True)} {body}", sys.stdout, color=self.interactive)


class _WarningHandler(logging.Handler):
    """A log handler that shows each warning as one line with no traceback, and a run of similar ones once."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal
        self._last: tuple[str, float] = ("", 0)

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, Refused):
            text = "" if error.code == "assignment-stopped" else error.message
        else:
            text = f"{record.getMessage()}: {error}" if error else record.getMessage()
        likeness = re.sub(r"\d", "", text)
        if text and (likeness != self._last[0] or record.created > self._last[1] + 30):
            self._terminal.problem(text)
            self._last = likeness, record.created


@contextmanager
def opened_terminal() -> Iterator[Terminal]:
    terminal, logger = Terminal(), logging.getLogger()
    with ExitStack() as stack:
        if terminal.interactive:
            stack.enter_context(patch_stdout(raw=True))
        logger.addHandler(problems := _WarningHandler(terminal))
        stack.callback(logger.removeHandler, problems)
        yield terminal


async def _typed(prompt: PromptSession[str], summary: Callable[[], str]) -> AsyncIterator[str]:
    while True:
        try:
            yield await prompt.prompt_async("> ", bottom_toolbar=lambda: printable(summary()))
        except EOFError:
            return
        except KeyboardInterrupt:
            if not prompt.default_buffer.text:
                return


async def _piped() -> AsyncIterator[str]:
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str | None](1)

    def read() -> None:
        # A file object of its own: Python's shutdown needs the lock of sys.stdin, which a blocked read holds.
        with suppress(RuntimeError, CancelledError):
            for line in open(0, encoding="utf-8-sig", errors="replace", closefd=False):  # noqa: SIM115
                asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
            asyncio.run_coroutine_threadsafe(lines.put(None), loop)

    threading.Thread(target=read, daemon=True).start()
    while (line := await lines.get()) is not None:
        yield line
