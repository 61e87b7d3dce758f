from contextlib import AsyncExitStack

import pytest

from botharness import Host
from botharness.testing.engine_kit import Stage

from .servers import SERVERS, engine_for


@pytest.fixture(params=SERVERS)
def api(request):
    return request.param


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def on_fake_host(stack, tmp_path):
    """A DshEngine under the kit's Host, and its model."""

    async def on_fake_host(script, api="messages", **options):
        server = await stack.enter_async_context(SERVERS[api](script))
        return await stack.enter_async_context(Stage(tmp_path / "profile", engine_for(server, **options)())), server

    return on_fake_host


@pytest.fixture
def hosted(stack, tmp_path):
    """A real Host with the bot ada on a DshEngine, and its model."""

    async def hosted(script, api="messages", **options):
        server = await stack.enter_async_context(SERVERS[api](script))
        host = await stack.enter_async_context(Host.open(tmp_path / "profile", engine=engine_for(server, **options)()))
        await host.add_bot("ada")
        return host, server

    return hosted
