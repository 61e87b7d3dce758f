"""One process of the DeepSeek Harness runtime, reached from the event loop.

The SDK's client blocks, so one thread reads from it and one writes to it, however many turns run.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import Refused, needs_extra
from ...values.text import printable
from ...values.wire import converter, to_json
from ..credentials import Credentials
from .messages import PLUGIN_REQUESTS, PluginRequest, SessionSpec, TurnResult
from .settings import Settings

with needs_extra("dsh"):
    from deepseek_harness import HarnessClient, HarnessConfig, IncomingRequest

START_SECONDS = 60
CANCEL_SECONDS = 4
"""A runtime that takes longer than these to start, or to cancel a turn, is killed."""

_RELEASING = "releasing"
"""In place of a Session's id, it names the inbox that hears when a release is done."""
_INHERITED = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SYSTEMROOT")

logger = logging.getLogger("botharness.dsh")


class RuntimeLost(Exception):
    """The error that a turn gets if the runtime's process ends while it runs."""


class _Client(HarnessClient):
    """The SDK's client, changed to start the process with only the environment that we give it."""

    def _default_launch_args(self, env: dict[str, str]) -> tuple[str, ...]:
        # The SDK hands the child a copy of our whole environment, and this is where that copy can be emptied.
        env.clear()
        env.update(self.config.env or {})
        return super()._default_launch_args(env)

    @property
    def pid(self) -> int | None:
        return process.pid if (process := self._proc) else None

    def kill(self) -> None:
        if process := self._proc:
            process.kill()


class Runtime:
    """A DSH process. It starts at once and is never restarted: when it is `lost`, close it and make another."""

    def __init__(self, folder: Path, settings: Settings, key: str, credentials: Credentials) -> None:
        self.lost = False
        self._closed = False
        self._start_failure: str | None = None
        self._credentials = credentials
        self._settled = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._inboxes: dict[str, asyncio.Queue[IncomingRequest | None]] = {}
        self._client = _Client(_config(folder, key))
        self._start_deadline = self._loop.call_later(START_SECONDS, self._client.kill)
        self._writer = ThreadPoolExecutor(1, "dsh-writer")
        self._writer.submit(self._launch, folder)
        self._write(self._client.notify, "configure", to_json(settings))

    @property
    def pid(self) -> int | None:
        return None if self.lost else self._client.pid

    async def run_turn(
        self, session_id: str, spec: SessionSpec, answer: Callable[[PluginRequest], Awaitable[object]]
    ) -> TurnResult:
        """Have the Session take one turn. However this ends, the Session and its subagents are then at rest."""
        await self._settled.wait()
        if self.lost:
            raise self._loss()
        inbox = self._inboxes[session_id] = asyncio.Queue()
        self._write(self._client.notify, "play", {"session_id": session_id, "spec": to_json(spec)})
        running = True

        async def serve(request: IncomingRequest) -> None:
            self._respond(request, await answer(converter.structure(request.payload, PLUGIN_REQUESTS[request.method])))

        try:
            async with asyncio.TaskGroup() as serving:
                while (request := await inbox.get()) and request.method != "ended":
                    serving.create_task(serve(request))
                running = False
                if request is None:
                    raise self._loss()
                self._respond(request)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            if running:
                await self._cancel(session_id, inbox)
            del self._inboxes[session_id]
        return converter.structure(request.payload, TurnResult)

    async def release(self, session_ids: Collection[str]) -> None:
        """Close these Sessions, which are at rest, so that the process neither remembers nor writes their histories."""
        await self._settled.wait()
        if self.lost:
            return
        inbox = self._inboxes[_RELEASING] = asyncio.Queue()
        self._write(self._client.notify, "release", {"session_ids": list(session_ids), "reply_to": _RELEASING})
        try:
            if request := await inbox.get():
                self._respond(request)
        finally:
            del self._inboxes[_RELEASING]

    def close(self) -> asyncio.Future[None]:
        """End the process. Each turn flushed its log as it ended, so there is nothing to wait for."""
        self._closed = self.lost = True
        self._settle()
        # The first kill frees a writer that is stuck on a full pipe; the second is for a launch still under way.
        self._client.kill()
        self._writer.submit(self._client.kill)
        reaped = self._writer.submit(self._client.close)
        self._writer.shutdown(wait=False)
        return asyncio.wrap_future(reaped)

    async def _cancel(self, session_id: str, inbox: asyncio.Queue[IncomingRequest | None]) -> None:
        self._write(self._client.notify, "cancel", {"session_id": session_id})
        deadline = self._loop.call_later(CANCEL_SECONDS, self._client.kill)
        while True:
            # A turn that is ending for an error may be cancelled too. It must still see the Session to rest.
            with suppress(asyncio.CancelledError):
                if request := await inbox.get():
                    self._respond(request)
                if request is None or request.method == "ended":
                    break
        deadline.cancel()

    def _loss(self) -> Exception:
        if self._start_failure is None:
            return RuntimeLost()
        return Refused(
            "runtime-failed", f"The DSH runtime did not start. Reinstall the `dsh` extra. {self._start_failure}"
        )

    def _respond(self, request: IncomingRequest, result: object = None) -> None:
        self._write(self._client.respond, request.id, {} if result is None else to_json(result))

    def _write(self, send: Callable[..., None], *arguments: Any) -> None:
        # A write fails only when the process is gone, which the reader reports.
        if not self._closed:
            self._writer.submit(send, *arguments)

    def _launch(self, folder: Path) -> None:
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / "home").mkdir(exist_ok=True)
            self._client.start()
        except (OSError, ValueError) as error:
            self._loop.call_soon_threadsafe(self._lose, error)
        else:
            threading.Thread(target=self._read, name="dsh-reader", daemon=True).start()

    def _read(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            try:
                while True:
                    self._loop.call_soon_threadsafe(self._receive, self._client.next_request())
            except Exception as error:  # The SDK passes on whatever ended its own reading.
                self._loop.call_soon_threadsafe(self._lose, error)

    def _receive(self, request: IncomingRequest) -> None:
        if request.method == "ready":
            self._settle()
            self._respond(request)
        elif inbox := self._inboxes.get(str(request.payload.get("session_id"))):
            inbox.put_nowait(request)

    def _settle(self) -> None:
        self._start_deadline.cancel()
        self._settled.set()

    def _lose(self, error: Exception) -> None:
        self.lost = True
        cause = printable(self._credentials.hidden_in_error(str(error))[-2000:])
        if not self._settled.is_set():
            self._start_failure = cause
            self._settle()
        if not self._closed:
            logger.warning("The DSH runtime has ended; the next turn starts another. %s", cause)
        for inbox in self._inboxes.values():
            inbox.put_nowait(None)


def _config(folder: Path, key: str) -> HarnessConfig:
    home = str(folder / "home")
    environment = {name: value for name, value in os.environ.items() if name.upper() in _INHERITED}
    environment |= {"HOME": home, "USERPROFILE": home, "DSH_TELEMETRY_DISABLED": "1"}
    environment["BOTHARNESS_MODEL_KEY"] = key
    return HarnessConfig(
        profile="sdk-minimal",
        patches=(str(Path(__file__).with_name("patch.yml")),),
        dsh_home=str(folder),
        # It would load a .env file from its working directory.
        cwd=home,
        env=environment,
    )
