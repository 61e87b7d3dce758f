"""The step that makes a profile match the file. It runs as the Host opens, before any turn or send.

Every step compares with what is stored, so a start that is cut off is finished by the next.
Grants are revoked last, since that cannot be undone for the work that has them, and a file may yet be refused.
"""

from collections.abc import Callable, Collection, Mapping

from attrs import asdict, frozen

from ..errors import Refused
from ..host import Host
from ..memory import PERSONA_PATH, Memory, MemoryRepository
from ..providers.protocol import Provider
from .config import BotConfig, ChannelConfig, Name, ServeConfig
from .mistakes import blaming, mistake, raise_all

ACTOR = "serve"
Say = Callable[[str], None]


@frozen
class ConfigApplier:
    """The `prepare` function of a served Host. It tells `say` of each thing that it takes away or renews."""

    config: ServeConfig
    providers: Mapping[Name, Provider]
    renew: Collection[str]
    say: Say

    async def __call__(self, host: Host) -> None:
        config, stored = self.config, await host.bots()
        # Removing a bot stops its work for good, which a misspelt name must not do.
        raise_all(
            mistake(("bots", name), "is in the profile but not in the file. Add it, or list it in `removed_bots`")
            for name in stored
            if name not in config.bots and name not in config.removed_bots
        )
        for name, bot in config.bots.items():
            if name not in stored:
                with blaming("bots", name, table=bot):
                    await host.add_bot(name, instructions=bot.instructions, model=bot.model, scope=bot.scope)
        for name in config.removed_bots:
            if name in stored:
                await host.remove_bot(name, actor=ACTOR)
                self.say(f"Removed the bot {name}.")
        for name, account in config.providers.items():
            with blaming("providers", name, "bot"):
                await host.connect(self.providers[name], bot=account.bot)
        await self._set_channels(host)
        for name, bot in config.bots.items():
            await self._set_bot(host, name, bot)
        await self._set_allowances(host)
        await self._set_service_grants(host)
        for name, bot in config.bots.items():
            await self._set_workspaces(host, name, bot)
        await host.configure(assignment_limit=config.assignment_limit, actor=ACTOR)

    async def _set_channels(self, host: Host) -> None:
        stored = {channel.name: channel for channel in await host.channels()}
        for name, wanted in self.config.channels.items():
            has = stored.get(name)
            if has is None or set(wanted.bots) - set(has.bots) or set(wanted.humans) - set(has.humans):
                with blaming("channels", name):
                    await host.add_channel(name, bots=wanted.bots, humans=wanted.humans, actor=ACTOR)
        for title, has in stored.items():
            wanted = self.config.channels.get(Name(title), ChannelConfig())
            bots, humans = sorted({*has.bots} - {*wanted.bots}), sorted({*has.humans} - {*wanted.humans})
            if bots or humans:
                await host.leave_channel(title, bots=bots, humans=humans, actor=ACTOR)
                self.say(f"Took {', '.join(bots + humans)} out of the Channel {title}.")

    async def _set_bot(self, host: Host, name: Name, bot: BotConfig) -> None:
        with blaming("bots", name, table=bot):
            if await host.update_bot(name, instructions=bot.instructions, model=bot.model, actor=ACTOR):
                self.say(f"{name} has new instructions or a new model, so its Orchestrator begins a new Session.")
            if bot.scope and await host.set_scope(name, bot.scope, actor=ACTOR):
                self.say(f"{name}'s scope is now `{bot.scope}`. It starts with no history, and its work goes on.")
            sources = {str(source): wake for source, wake in bot.wake.items()}
            if await host.set_wake_policy(name, sources=sources, channels=bot.modes, actor=ACTOR):
                self.say(f"{name} now wakes as the file says.")
        with blaming("bots", name, "memory"):
            await self._set_memory(host, name, bot)
        if name in self.renew:
            await host.renew_orchestrator(name, actor=ACTOR)
            self.say(f"{name}'s Orchestrator begins a new Session.")

    async def _set_memory(self, host: Host, name: Name, bot: BotConfig) -> None:
        attached, wanted = await _attached(host, name), None
        if bot.memory:
            from ..memory.git import create_or_adopt

            # An empty one in its place would look to the bot as if it had never known anything.
            if attached and attached.folder == bot.memory and not (bot.memory / ".git").exists():
                problem = "no longer holds this bot's Memory. Put that back; or, for a new one, run `git init` there"
                raise mistake(("bots", name, "memory"), problem)
            wanted = await create_or_adopt(bot.memory)  # A folder that will not do must not cost the bot its Session.
        if (attached and attached.id) != (wanted and wanted.id):
            # First, since after the change nothing would show that the Session's persona is another Memory's.
            await host.renew_orchestrator(name, actor=ACTOR)
            self.say(f"{name}'s Memory changes, so its Orchestrator begins a new Session.")
        if attached and attached != wanted:
            await host.detach_memory(name, actor=ACTOR)
            self.say(f"Detached the Memory that was in {attached.folder} from {name}. Nothing is deleted.")
        if bot.memory:
            memory = await host.attach_memory(name, bot.memory, persona=bot.persona, actor=ACTOR)
            if name in self.renew and await _has_uncommitted_persona(memory):
                message = f"{bot.memory / PERSONA_PATH} has a change that a new Session would not see. Commit it first."
                raise Refused("uncommitted-edit", message)
            if bot.persona is not None and (await memory.persona() or "").split() != bot.persona.split():
                self.say(
                    f"{name}'s persona is {bot.memory / PERSONA_PATH}, which differs from `persona` in the file."
                    f" To change it, edit and commit that, and start with --renew {name}."
                )

    async def _set_allowances(self, host: Host) -> None:
        stored = {(each.account, each.kind, each.id) for each in await host.allowances()}
        wanted: set[tuple[str, str, str]] = {
            (name, kind, id)
            for name, account in self.config.providers.items()
            for kind, ids in (("sender", account.allow_senders), ("chat", account.allow_chats))
            for id in ids
        }
        for account, kind, id in sorted(wanted - stored):
            await host.allow(account, **{kind: id}, actor=ACTOR)
        for account, kind, id in sorted(stored - wanted):
            await host.disallow(account, **{kind: id}, actor=ACTOR)
            self.say(f"The {kind} {id} is no longer heard through {account}.")

    async def _set_service_grants(self, host: Host) -> None:
        wanted = [
            await host.grant_service(name, chat, actor=ACTOR)
            for name, account in self.config.providers.items()
            for chat in account.service_grants
        ]
        for grant in await host.service_grants():
            if grant not in wanted:
                await host.revoke_service(grant, actor=ACTOR)
                self.say(f"Revoked {grant.bot}'s Service Grant for {grant.channel}.")

    async def _set_workspaces(self, host: Host, name: Name, bot: BotConfig) -> None:
        wanted = []
        for index, workspace in enumerate(bot.workspaces):
            with blaming("bots", name, "workspaces", index, table=workspace):
                wanted.append(await host.grant_workspace(name, **asdict(workspace), actor=ACTOR))
        for grant in await host.workspaces(name):
            if grant not in wanted:
                await host.revoke_workspace(grant, actor=ACTOR)
                self.say(f"Revoked {name}'s Workspace Grant {grant.id} for {grant.folder}.")


async def _attached(host: Host, bot: str) -> MemoryRepository | None:
    try:
        return (await host.memory(bot)).repository
    except Refused as refusal:
        if refusal.code != "memory-not-attached":
            raise
        return None


async def _has_uncommitted_persona(memory: Memory) -> bool:
    if await memory.persona() is None:
        return (memory.repository.folder / PERSONA_PATH).exists()
    return (await memory.read(PERSONA_PATH)).uncommitted
