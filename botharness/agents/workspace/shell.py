"""The shell tool: one command, bounded in time and output, that leaves no process behind."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from typing import Annotated, cast

from attrs import frozen

from ...errors import Refused, invalid
from ...values.sessions import WorkspaceGrant
from ...values.text import byte_length, checked_int
from .base import Workspace, WorkspaceTool
from .sandbox import SANDBOX_ENVIRONMENT, no_sandbox, sandbox_command

MAX_SECONDS = 3600
MAX_COMMAND_BYTES = 100_000
KEPT_BYTES = 8000
"""How much is kept of each end of the output."""

# The first byte of output proves that the sandbox was set up, whatever the command then prints or returns.
_LAUNCH = ("/bin/sh", "-c", 'printf .; exec "$(command -v bash || echo /bin/sh)" -c "$0"')


@frozen
class ShellResult:
    """The result of a shell command. `exit_code` is None if it was killed for taking too long."""

    exit_code: int | None
    timed_out: bool
    output: str


@frozen
class RunShell(WorkspaceTool):
    """Run a shell command in your Workspace, and get its output. Nothing that it starts outlives it."""

    command: str
    timeout: Annotated[int, "In seconds."] = 120

    @staticmethod
    def allowed_by(grant: WorkspaceGrant) -> bool:
        return grant.shell or grant.unconfined_shell

    async def run(self, workspace: Workspace) -> ShellResult:
        checked_int("timeout", self.timeout, 1, MAX_SECONDS)
        if "\0" in self.command or byte_length(self.command) > MAX_COMMAND_BYTES:
            raise invalid("command", f"must have no NUL character and at most {MAX_COMMAND_BYTES:,} bytes")
        folder = workspace.resolve(".")
        if workspace.grant.unconfined_shell:
            prefix = []
            environment = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "USER") if name in os.environ}
        else:
            prefix, environment = sandbox_command(workspace), SANDBOX_ENVIRONMENT
        try:
            transport, output = await asyncio.get_running_loop().subprocess_exec(
                _Output,
                *prefix,
                *_LAUNCH,
                self.command,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise Refused("file-error", f"The shell could not start in the Workspace: {error.strerror}.") from error
        try:
            finished, _ = await asyncio.wait([output.exited], timeout=self.timeout)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            try:
                # An unconfined command can leave a process that holds the pipe open for ever.
                await asyncio.wait([output.exited, output.drained], timeout=2)
            finally:
                transport.close()
        text = output.text()
        if prefix and finished and not text.startswith("."):
            raise no_sandbox(text.strip())
        return ShellResult(transport.get_returncode() if finished else None, not finished, text.removeprefix("."))


class _Output(asyncio.SubprocessProtocol):
    """A collector of a process's output, which keeps its beginning and its end."""

    def __init__(self) -> None:
        self.exited = asyncio.get_running_loop().create_future()
        self.drained = asyncio.get_running_loop().create_future()
        self._kept = bytearray()
        self._dropped = 0

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        self._kept += cast(bytes, data)
        self._dropped += max(0, len(self._kept) - 2 * KEPT_BYTES)
        del self._kept[KEPT_BYTES:-KEPT_BYTES]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n" if self._dropped else ""
        return (self._kept[:KEPT_BYTES] + gap.encode() + self._kept[KEPT_BYTES:]).decode(errors="replace")
