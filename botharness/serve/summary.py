"""What a `Plan` grants, in lines for the person who wrote it."""

from collections.abc import Iterator

from attrs import asdict

from .plan import Plan


def summary(plan: Plan) -> Iterator[str]:
    yield f"Profile {plan.profile}, on the {plan.engine.kind} engine, {plan.assignment_limit} Assignments at a time"
    for name, bot in plan.bots.items():
        yield f"Bot {name}" + (f", with the Memory in {bot.memory}" if bot.memory else "")
        for workspace in bot.workspaces:
            rights = [right for right, granted in asdict(workspace).items() if granted is True]
            yield f"  Workspace {workspace.folder}: {', '.join(['read', *rights])}"
            if bot.memory and workspace.reaches(bot.memory):
                yield "    Its Assignments can reach the Memory as files, whatever Memory access they are given"
    for name, channel in plan.channels.items():
        yield f"Channel {name}: {', '.join(channel.bots + channel.humans) or 'nobody'}"
    for name, account in plan.providers.items():
        heard = account.allow_senders + [f"everyone in {chat}" for chat in account.allow_chats]
        yield f"Provider {name}: {account.bot} hears {', '.join(heard) or 'nobody yet'}"
        if account.service_grants:
            yield f"  and may write first in {', '.join(account.service_grants)}"
