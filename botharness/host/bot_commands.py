"""The Host's commands for bots, settings and Workspace Grants."""

import os
from collections.abc import Callable, Mapping

from ..errors import invalid
from ..kernel.bots import Scoping
from ..kernel.kernel import APPLICATION
from ..modules.inbox.policy import ChannelMode, PolicyInForce, Source, Wake
from ..modules.messaging.channels import Channels
from ..modules.orchestrator.runtime import Orchestrators
from ..modules.registry.grants import Grants
from ..tools.base import checked_choice
from ..values.sessions import WorkspaceGrant
from ..values.text import checked_int, checked_name, checked_path, checked_text, well_formed
from .core import Core

MAX_ASSIGNMENT_LIMIT = 32


class BotCommands(Core):
    """The part of `Host` for bots, settings and Workspace Grants."""

    async def add_bot(
        self, name: str, *, instructions: str | None = None, model: str | None = None, scope: str | None = None
    ) -> None:
        """Add a PersonaBot, if there is none of this name.

        New `instructions` or a new `model` reach its Orchestrator after `renew_orchestrator`. `scope` is as for
        `set_scope`. None keeps what is stored, and gives a new bot `conversation`.
        """
        name, scoping = checked_name("name", name), None if scope is None else checked_choice("scope", scope, Scoping)
        await self._command(APPLICATION, self._kernel.add_bot, name, *_character(instructions, model), scoping)

    async def set_scope(self, bot: str, scope: str, *, actor: str = APPLICATION) -> bool:
        """Give a bot an Orchestrator for each `conversation`, or one that is `shared`, and say if that is a change.

        After a change each scope starts with no history, and all unfinished work goes on in its own.
        """
        actor, bot, scoping = (
            checked_name("actor", actor),
            checked_name("bot", bot),
            checked_choice("scope", scope, Scoping),
        )
        return await self._command(actor, self._kernel.set_scope, actor, bot, scoping)

    async def update_bot(
        self, name: str, *, instructions: str | None, model: str | None, actor: str = APPLICATION
    ) -> bool:
        """Set both, None included. If either changed, renew the Orchestrator and return True."""
        actor, name = checked_name("actor", actor), checked_name("name", name)
        return await self._command(actor, self._kernel.update_bot, actor, name, *_character(instructions, model))

    async def remove_bot(self, name: str, *, actor: str = APPLICATION) -> None:
        """Stop its Assignments, abort its turn, ignore its Inbox and revoke its grants. Its history stays."""
        actor = checked_name("actor", actor)
        await self._command(actor, self._kernel.remove_bot, actor, checked_name("name", name))
        self.driver.rouse_listeners()

    async def bots(self) -> list[str]:
        return await self._query(self._kernel.bots.names)

    async def abort_turn(self, bot: str, *, conversation: str | None = None, actor: str = APPLICATION) -> None:
        """Cancel the bot's open turns, or one conversation's, even in the middle of a step.

        What they observed is ignored.
        """
        actor, bot, kernel = checked_name("actor", actor), checked_name("bot", bot), self._kernel
        home = self._home(bot, conversation)

        def abort_turn() -> None:
            kernel[Orchestrators].abort_turn(actor, bot, home())

        await self._command(actor, abort_turn)

    async def renew_orchestrator(self, bot: str, *, actor: str = APPLICATION) -> None:
        """Give each scope's next turn a new Session, with today's instructions, model and persona, and no history."""
        actor = checked_name("actor", actor)
        await self._command(actor, self._kernel[Orchestrators].renew_orchestrator, actor, checked_name("bot", bot))

    async def configure(self, *, assignment_limit: int, actor: str = APPLICATION) -> None:
        """Store the Assignment Concurrency Limit. It applies from the next admission, and cancels nothing."""
        actor, limit = (
            checked_name("actor", actor),
            checked_int("assignment_limit", assignment_limit, 1, MAX_ASSIGNMENT_LIMIT),
        )
        await self._command(actor, self._kernel.configure, actor, "assignment_limit", limit)

    async def resume(self, *, actor: str = APPLICATION) -> None:
        """Let a restored profile run. Until then it takes commands, but starts no turn and sends nothing."""
        actor = checked_name("actor", actor)
        await self._command(actor, self._kernel.resume, actor)

    async def set_wake(self, bot: str, source: str, wake: str | None, *, actor: str = APPLICATION) -> None:
        """Override how a `Source` of events wakes a bot, with a `Wake`; None restores the default."""
        actor, choice = checked_name("actor", actor), None if wake is None else checked_choice("wake", wake, Wake)
        bot, kind = checked_name("bot", bot), checked_choice("source", source, Source)
        await self._command(actor, self._kernel[PolicyInForce].set_wake, actor, bot, kind, choice)

    async def set_wake_policy(
        self,
        bot: str,
        *,
        sources: Mapping[str, str] | None = None,
        channels: Mapping[str, str] | None = None,
        actor: str = APPLICATION,
    ) -> bool:
        """Replace all of a bot's overrides, by `Source` and by Channel. Returns whether that changed anything."""
        actor, bot = checked_name("actor", actor), checked_name("bot", bot)
        wakes = {
            checked_choice("source", s, Source): checked_choice("wake", w, Wake) for s, w in (sources or {}).items()
        }
        modes = {
            checked_text("channel", c): checked_choice("mode", m, ChannelMode) for c, m in (channels or {}).items()
        }
        return await self._command(actor, self._kernel[Channels].set_wake_policy, actor, bot, wakes, modes)

    async def grant_workspace(
        self,
        bot: str,
        folder: str | os.PathLike[str],
        *,
        write: bool = False,
        shell: bool = False,
        network: bool = False,
        unconfined_shell: bool = False,
        conversation: str | None = None,
        actor: str = APPLICATION,
    ) -> WorkspaceGrant:
        """Let the bot's Assignments work in a folder, for all who may talk to it. The same grant twice is one grant.

        `conversation` narrows it to one: `"human:sam"` for a DM, a Channel's or a chat's name, or an id.
        """
        bot, actor, kernel = checked_name("bot", bot), checked_name("actor", actor), self._kernel
        home = self._home(bot, conversation)
        path = checked_path("folder", folder).resolve()
        if not path.is_dir() or well_formed(str(path)) != str(path):
            raise invalid("folder", f"must be a folder that exists, with a name in UTF-8, which {str(path)!r} is not")
        for name, right in {
            "write": write,
            "shell": shell,
            "network": network,
            "unconfined_shell": unconfined_shell,
        }.items():
            if not isinstance(right, bool):
                raise invalid(name, "must be True or False")

        def grant_workspace() -> WorkspaceGrant:
            rights = (write, shell or unconfined_shell, network, unconfined_shell)
            return kernel[Grants].grant(actor, kernel.bots.named(bot).id, str(path), rights, home() or 0)

        return await self._command(actor, grant_workspace)

    async def revoke_workspace(self, grant: WorkspaceGrant | str, *, actor: str = APPLICATION) -> None:
        """End a grant. It takes effect at the next tool call."""
        id, actor = (
            grant.id if isinstance(grant, WorkspaceGrant) else checked_name("grant", grant),
            checked_name("actor", actor),
        )
        await self._command(actor, self._kernel[Grants].revoke, actor, id)

    async def workspaces(self, bot: str) -> tuple[WorkspaceGrant, ...]:
        """The bot's grants in force."""
        bot, kernel = checked_name("bot", bot), self._kernel
        return await self._query(lambda: kernel[Grants].in_force(kernel.bots.named(bot).id))

    def _home(self, bot: str, conversation: str | None) -> Callable[[], int | None]:
        """What finds the id of a conversation that the application names, once a transaction is open."""
        name, kernel = None if conversation is None else checked_text("conversation", conversation), self._kernel
        return lambda: None if name is None else kernel[Channels].conversation(kernel.bots.named(bot).id, name)


def _character(instructions: str | None, model: str | None) -> tuple[str | None, str | None]:
    return (
        None if instructions is None else checked_text("instructions", instructions),
        None if model is None else checked_name("model", model),
    )
