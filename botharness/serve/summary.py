"""A summary of what a `ServeConfig` grants, for the person who wrote it."""

from collections.abc import Iterator

from attrs import asdict

from ..kernel.bots import Scoping
from .config import ServeConfig

_SCOPES = {
    Scoping.CONVERSATION: "conversation, so each conversation has its own Orchestrator",
    Scoping.SHARED: "shared, so whoever may talk to it can learn what anyone else said",
    None: "as the profile has it, or `conversation` for a new bot",
}


def summary(config: ServeConfig) -> Iterator[str]:
    engine = config.engine.kind
    limits = f"{config.assignment_limit} Assignments and {config.max_turns} Orchestrator turns at a time"
    yield f"Profile {config.profile}, on the {engine} engine, {limits}"
    for name, bot in config.bots.items():
        yield f"Bot {name}" + (f", with the Memory in {bot.memory}" if bot.memory else "")
        yield f"  Scope: {_SCOPES[bot.scope]}"
        for workspace in bot.workspaces:
            rights = [right for right, granted in asdict(workspace).items() if granted is True]
            whose = f", only for {workspace.conversation}" if workspace.conversation else ""
            yield f"  Workspace {workspace.folder}: {', '.join(['read', *rights])}{whose}"
            if bot.memory and workspace.reaches(bot.memory):
                yield "    Its Assignments can reach the Memory as files, whatever Memory access they are given"
    for name, channel in config.channels.items():
        yield f"Channel {name}: {', '.join(channel.bots + channel.humans) or 'nobody'}"
    for name, account in config.providers.items():
        heard = account.allow_senders + [f"everyone in {chat}" for chat in account.allow_chats]
        yield f"Provider {name}: {account.bot} hears {', '.join(heard) or 'nobody yet'}"
        if account.service_grants:
            yield f"  and may write first in {', '.join(account.service_grants)}"
