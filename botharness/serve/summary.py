"""A summary of what a `ServeConfig` grants, for the person who wrote it."""

from collections.abc import Iterator

from attrs import asdict

from .config import ServeConfig


def summary(config: ServeConfig) -> Iterator[str]:
    engine = config.engine.kind
    yield f"Profile {config.profile}, on the {engine} engine, {config.assignment_limit} Assignments at a time"
    for name, bot in config.bots.items():
        yield f"Bot {name}" + (f", with the Memory in {bot.memory}" if bot.memory else "")
        for workspace in bot.workspaces:
            rights = [right for right, granted in asdict(workspace).items() if granted is True]
            yield f"  Workspace {workspace.folder}: {', '.join(['read', *rights])}"
            if bot.memory and workspace.reaches(bot.memory):
                yield "    Its Assignments can reach the Memory as files, whatever Memory access they are given"
    for name, channel in config.channels.items():
        yield f"Channel {name}: {', '.join(channel.bots + channel.humans) or 'nobody'}"
    for name, account in config.providers.items():
        heard = account.allow_senders + [f"everyone in {chat}" for chat in account.allow_chats]
        yield f"Provider {name}: {account.bot} hears {', '.join(heard) or 'nobody yet'}"
        if account.service_grants:
            yield f"  and may write first in {', '.join(account.service_grants)}"
