"""An HTTP server on a free loopback port, for the fake services."""

from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def serving(routes):
    """Yield the server's URL."""
    app = web.Application(client_max_size=8 << 20)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def hang_up(request):
    """Close the connection with no answer."""
    if request.transport:
        request.transport.abort()
    return web.Response()
