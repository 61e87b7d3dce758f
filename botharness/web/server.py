"""The server that runs an ASGI app beside a Host, in the event loop that is already running.

uvicorn expects to own the process: it takes over signals and logging, and exits when it
cannot bind. Here the caller keeps all three, so that several apps and a Host stop in order.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from ..errors import Refused, needs_extra

with needs_extra("serve"):
    import uvicorn
    from starlette.types import ASGIApp

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 5


class _GuestServer(uvicorn.Server):
    """A uvicorn server that leaves signals to the application."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serving(
    app: ASGIApp, *, address: str = LOOPBACK, port: int = 0, grace: int = GRACE_SECONDS
) -> AsyncIterator[str]:
    """Serve `app` for as long as the block runs, and yield its URL, such as `http://127.0.0.1:8000`.

    Port 0 takes a free one. On the way out, requests in flight get `grace` seconds to finish
    and are then cancelled, so end any endless stream before leaving the block.
    """
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=grace,
    )
    config.load()
    server = _GuestServer(config)
    # The socket listens from here on, so a request made at once waits in its backlog.
    with _listen(address, port) as listener:
        name = f"[{address}]" if listener.family == socket.AF_INET6 else address
        url = f"http://{name}:{listener.getsockname()[1]}"
        running = asyncio.create_task(server.serve([listener]), name=f"serve {url}")
        try:
            yield url
        finally:
            server.should_exit = True
            await running


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise Refused(
            "cannot-listen",
            f"Cannot listen on {address} port {port}: {error}. Choose another, or stop the program that has it.",
        ) from error
    # asyncio sets this only on sockets that it made itself. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
