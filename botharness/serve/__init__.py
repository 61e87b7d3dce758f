"""The work of `botharness serve`: read the file, open all that it names, and close it in order on a signal."""

import asyncio
import signal
import sys
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, closing
from importlib import import_module
from pathlib import Path

from ..errors import Refused, needs_extra
from ..host import Host
from ..profile import Reader
from ..providers.protocol import Provider
from ..web.ingress import ingress
from ..web.server import serving
from .applying import ConfigApplier, Say
from .building import (
    build_engine,
    build_modules,
    build_policy,
    build_provider,
    imported_function,
    takes_webhooks,
)
from .config import Name, ServeConfig
from .mistakes import blaming, hint
from .reading import read_config
from .summary import summary

with needs_extra("serve"):
    from starlette.routing import Mount, Router

WEBHOOKS = "/webhooks"
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run(file: Path, *, check: bool, renew: Collection[str], say: Say) -> None:
    """Serve `file` until a signal comes; with `check`, only build what it names. `say` prints a line of progress."""
    config = read_config(file)
    for name in renew:
        if name not in config.bots:
            raise Refused("not-found", f"--renew names no bot of this file. {hint(name, config.bots)}.")
    sys.path.insert(0, str(file.absolute().parent))
    asyncio.run(_serve(config, check=check, renew=renew, say=say))


async def _serve(config: ServeConfig, *, check: bool, renew: Collection[str], say: Say) -> None:
    stopping = _on_signal()
    providers = {name: build_provider(name, table) for name, table in config.providers.items()}
    policy, engine = build_policy(config), await build_engine(config)
    modules = build_modules(config)
    prepare_memory = imported_function(config.prepare_memory, "prepare_memory") if config.prepare_memory else None
    if any(bot.memory for bot in config.bots.values()):
        import_module("botharness.memory.git")  # So that a missing extra is told before the profile is touched.
    for line in summary(config):
        say(line)
    if check:
        return
    async with AsyncExitStack() as stack:
        # The port is taken first and given up last: if it is busy nothing runs, and until the end senders get a 503.
        await _listen(stack, config, providers, say)
        apply = ConfigApplier(config, providers, renew, say)
        host = await stack.enter_async_context(
            Host.open(
                config.profile,
                engine=engine,
                policy=policy,
                modules=modules,
                max_turns=config.max_turns,
                prepare_memory=prepare_memory,
                prepare=apply,
            )
        )
        if config.inspector.enabled:
            from ..web.inspector import inspecting

            with blaming("inspector", "port"):
                say(f"Inspector: {await stack.enter_async_context(inspecting(host, port=config.inspector.port))}")
        _say_what_waits(host, say)
        say("Ready.")
        await stopping.wait()
        say("Stopping. Running turns get 5 s; signal again to stop at once.")
    say("Stopped.")


async def _listen(stack: AsyncExitStack, config: ServeConfig, providers: Mapping[Name, Provider], say: Say) -> None:
    listening = [provider for name, provider in providers.items() if takes_webhooks(config.providers[name], provider)]
    if listening:
        app = Router([Mount(WEBHOOKS, ingress(listening))], redirect_slashes=False)
        with blaming("listen"):
            url = await stack.enter_async_context(serving(app, address=config.listen.address, port=config.listen.port))
        for provider in listening:
            say(f"Webhook: {url}{WEBHOOKS}/{provider.name}")


def _say_what_waits(host: Host, say: Say) -> None:
    with closing(Reader(host.folder)) as reader, reader.snapshot() as kernel:
        if kernel.is_paused():
            say("This profile was restored from a backup. Nothing runs or is sent until `botharness resume`.")
        if repairs := kernel.repairs():
            say(f"Repairs that wait for a Human: {len(repairs)}")


def _on_signal() -> asyncio.Event:
    """Return an event that the first signal sets. The second ends the process, which loses nothing acknowledged."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        stopping.set()
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        loop.add_signal_handler(number, stop)
    return stopping
