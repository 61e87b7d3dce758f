"""The Host's commands for providers: connecting them, who is heard through them, and Service Grants."""

from ..errors import Refused, invalid
from ..kernel.effects import Send
from ..kernel.kernel import APPLICATION
from ..modules.messaging.accounts import Accounts, Allowance, ServiceGrant, Stranger
from ..modules.messaging.outbox import Outbox
from ..providers.protocol import Provider
from ..values.text import checked_name
from .core import Core
from .effect_runner import EffectRunner
from .erasing import Erasing
from .memory_link import MemoryLink
from .provider_link import ProviderLink


class ProviderCommands(Core):
    """The part of `Host` for providers."""

    def __init__(self, runner: EffectRunner, memories: MemoryLink, erasing: Erasing) -> None:
        super().__init__(runner, memories, erasing)
        self._links: dict[str, ProviderLink] = {}
        self._accounts = runner.kernel[Accounts]
        runner.effects[Send] = self._send

    @property
    def providers(self) -> dict[str, Provider]:
        """The connected providers, by account name."""
        return {name: link.provider for name, link in self._links.items()}

    async def connect(self, provider: Provider, *, bot: str) -> None:
        """Put a bot behind a provider's account until the Host closes, and send what was waiting for it.

        Nobody is heard through it until `allow` names them.
        """
        name, bot = checked_name("provider.name", provider.name), checked_name("bot", bot)
        if name in self._links:
            raise Refused(
                "account-in-use", f"An account named {name!r} is already connected. Give this one another name."
            )
        link = self._links[name] = ProviderLink(self.driver, provider)
        try:
            account = await self._command(APPLICATION, self._accounts.bind, name, bot, provider.capabilities)
            await provider.start(link)
        except BaseException:
            del self._links[name]
            raise
        self._resources.push_async_callback(provider.close)
        await self._command(APPLICATION, self._kernel[Outbox].connect, account)

    async def allow(
        self, account: str, *, sender: str | None = None, chat: str | None = None, actor: str = APPLICATION
    ) -> None:
        """Hear a sender in any chat, or everyone in a chat, by the provider's id.

        A bot has one Orchestrator for all its chats, so whoever is allowed shares it with all the others.
        """
        await self._set_allowed(account, sender, chat, actor, True)

    async def disallow(
        self, account: str, *, sender: str | None = None, chat: str | None = None, actor: str = APPLICATION
    ) -> None:
        await self._set_allowed(account, sender, chat, actor, False)

    async def allowances(self) -> list[Allowance]:
        return await self._query(self._accounts.allowances)

    async def strangers(self) -> list[Stranger]:
        """Those who wrote and were not heard, the latest first, with the ids that `allow` needs."""
        return await self._query(self._accounts.strangers)

    async def grant_service(self, account: str, chat: str, *, actor: str = APPLICATION) -> ServiceGrant:
        """Let the account's bot write first in one chat, with `ChannelSend`. A Reply needs no grant."""
        actor, account, chat = (
            checked_name("actor", actor),
            checked_name("account", account),
            checked_name("chat", chat),
        )
        return await self._command(actor, self._accounts.grant, actor, account, chat)

    async def revoke_service(self, grant: ServiceGrant | str, *, actor: str = APPLICATION) -> None:
        """End a Service Grant. What was queued under it and is not yet on its way is cancelled."""
        id = grant.id if isinstance(grant, ServiceGrant) else checked_name("grant", grant)
        actor = checked_name("actor", actor)
        await self._command(actor, self._accounts.revoke, actor, id)

    async def service_grants(self) -> list[ServiceGrant]:
        return await self._query(self._accounts.grants)

    async def _set_allowed(self, account: str, sender: str | None, chat: str | None, actor: str, allowed: bool) -> None:
        if (sender is None) == (chat is None):
            raise invalid("sender", "or `chat` must be given, and not both")
        kind, id = ("chat", chat) if sender is None else ("sender", sender)
        actor, account = checked_name("actor", actor), checked_name("account", account)
        await self._command(actor, self._accounts.set_allowed, actor, account, kind, checked_name(kind, id), allowed)

    def _send(self, send: Send) -> None:
        self.driver.spawn(self._links[send.account].send(send))
