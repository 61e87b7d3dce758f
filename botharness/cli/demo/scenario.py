"""The demo's scenario: ask for a survey, close the Host on an open question, reopen it, and answer."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from ... import Host, LocalEngine, Refused
from .agents import assignment, orchestrator
from .screen import Screen

BOT, HUMAN = "ada", "you"
LIMIT = 3
MAX_FOLDERS = 100
PACKAGE = Path(__file__).parents[2]
DEFAULT_FOLDERS = (PACKAGE, *(PACKAGE / name for name in ("machines", "host", "engines", "store")))


async def run_demo(given: Sequence[Path], *, answer: str, everything: bool) -> None:
    folders = list(dict.fromkeys(folder.resolve() for folder in given or DEFAULT_FOLDERS))
    if len(folders) > MAX_FOLDERS:
        raise Refused("too-large", f"The demo surveys at most {MAX_FOLDERS} folders, not {len(folders)}. Name fewer.")
    screen = Screen(everything=everything)
    with tempfile.TemporaryDirectory(prefix="botharness-demo-") as profile:
        async with _watched_host(profile, screen) as host:
            await host.configure(assignment_limit=LIMIT)
            await host.add_bot(BOT)
            for folder in folders:
                await host.grant_workspace(BOT, folder)
            screen.heading(f"A Host opens. It runs up to {LIMIT} Assignments at a time.")
            wish = "this folder" if len(folders) == 1 else f"these {len(folders)} folders"
            sent = await host.send_dm(BOT, f"Please survey {wish}.", sender=HUMAN)
            await host.idle()

        screen.heading("The Host has closed, with a question open. A new one takes over.")
        async with _watched_host(profile, screen) as host:
            for ask in await host.open_asks():
                await host.answer(ask.id, answer, sender=HUMAN)
            await host.idle()
            if await host.repairs():  # No reply would ever come.
                raise Refused("needs-repair", "The bot could not finish the survey. Its error is shown above.")
            await host.wait_reply(sent)


@asynccontextmanager
async def _watched_host(profile: str, screen: Screen) -> AsyncIterator[Host]:
    """Open a Host, and show its journal. The engine is new, so only the disk links this Host to the last."""
    watching = None
    try:
        async with Host.open(profile, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment)) as host:
            watching = asyncio.create_task(screen.follow(host.watch(screen.seen)))
            yield host
        await watching
    finally:
        if watching:
            watching.cancel()
