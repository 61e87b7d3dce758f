"""A conversation in the terminal, from opening the profile to closing it."""

import asyncio
import getpass
from functools import partial
from pathlib import Path

from ...engines.protocol import Engine
from ...errors import Refused
from ...host import Host
from .commands import ChatCommands
from .engines import build_engine
from .feed import Feed
from .options import Options
from .terminal import Terminal, opened_terminal

__all__ = ["Options", "run"]


def run(options: Options) -> int:
    """Chat until the Human leaves, and return the exit status."""
    return asyncio.run(_chat(options, build_engine(options)))


async def _chat(options: Options, engine: Engine) -> int:
    human = _login_name()
    with opened_terminal() as terminal:
        prepare = partial(_prepare, options, terminal, not options.profile.exists())
        async with (
            Host.open(options.profile, engine=engine, prepare=prepare) as host,
            Feed(host, options.bot, human, terminal) as feed,
        ):
            commands = ChatCommands(host, options.bot, human, terminal, feed)
            await commands.welcome()
            async for line in terminal.lines(feed.summary):
                if not await commands.handle(line):
                    break
            else:
                if not terminal.interactive:
                    await commands.wait("")
                    return 1 if feed.has_failed else 0
            if feed.is_busy:
                terminal.note("Running turns get 5 s. Chat again on this profile to carry on.")
    return 0


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "human"


async def _prepare(options: Options, terminal: Terminal, is_new: bool, host: Host) -> None:
    """Apply the options before any unfinished work resumes."""
    if is_new:
        # By default the profile is in the current folder, which is often a repository.
        (options.profile / ".gitignore").write_text("*\n")
    bot, renewed = options.bot, False
    existed = bot in await host.bots()
    if not existed:
        # A bot that exists keeps its scope, since other people may talk to it.
        await host.add_bot(bot, scope="shared")
    if options.instructions is not None:
        renewed = await host.update_bot(bot, instructions=options.instructions or None, model=None)
    if options.memory:
        renewed |= await _attach_memory(host, options, options.memory, terminal)
        if options.workspace and options.memory.resolve().is_relative_to(options.workspace.resolve()):
            terminal.problem("The Memory is inside the Workspace, so Assignments can reach it as files.")
    if existed and renewed:
        terminal.note(f"{bot} has changed, and starts without its earlier context. Its Assignments carry on.")
    if options.workspace:
        granted = await host.grant_workspace(
            bot,
            options.workspace,
            write=not options.read_only,
            shell=options.shell,
            network=options.network,
            unconfined_shell=options.unconfined_shell,
        )
        for earlier in await host.workspaces(bot):
            if earlier != granted:
                await host.revoke_workspace(earlier)


async def _attach_memory(host: Host, options: Options, folder: Path, terminal: Terminal) -> bool:
    """Attach the Memory, and return whether that renewed the Orchestrator, whose Session keeps its first persona."""
    persona_file = folder / "persona.md"
    is_change = options.persona is not None and not persona_file.exists()
    if options.persona is not None and not is_change:
        terminal.note(f"--persona is not used, because {persona_file} exists.")
    try:
        await host.memory(options.bot)
    except Refused:
        is_change = True
    await host.attach_memory(options.bot, folder, persona=options.persona)
    if is_change:
        await host.renew_orchestrator(options.bot)
    return is_change
