"""The changes that a Human can ask for from outside the application. Each is a call of the Host, which checks it."""

from typing import Any

from attrs import asdict, fields, frozen

from ..errors import Refused, invalid
from ..host import Host
from ..values.text import checked_name, checked_text
from ..values.wire import dumps


@frozen
class HumanChange:
    """A change that a Human asks for. `actor` is that Human, as the audit trail names them."""

    actor: str

    async def apply(self, host: Host) -> str | None:
        """Returns the id of what it made, if it made something."""
        raise NotImplementedError


@frozen
class Answer(HumanChange):
    """A Human's answer to an ask."""

    ask_id: str
    text: str

    async def apply(self, host: Host) -> str:
        return await host.answer(self.ask_id, _not_blank(self.text), sender=self.actor)


@frozen
class Say(HumanChange):
    """A Human's direct message to a bot."""

    bot: str
    text: str

    async def apply(self, host: Host) -> str:
        return await host.send_dm(self.bot, _not_blank(self.text), sender=self.actor)


@frozen
class Stop(HumanChange):
    """The stop of an Assignment."""

    session_id: str

    async def apply(self, host: Host) -> None:
        await host.stop_assignment(self.session_id, actor=self.actor)


@frozen
class Retry(HumanChange):
    """The decision to try a repair's work again."""

    repair_id: str

    async def apply(self, host: Host) -> None:
        await host.retry_repair(self.repair_id, actor=self.actor)


@frozen
class Dismiss(HumanChange):
    """The decision to give up on a repair's work."""

    repair_id: str

    async def apply(self, host: Host) -> None:
        await host.dismiss_repair(self.repair_id, actor=self.actor)


@frozen
class Configure(HumanChange):
    """A new Assignment Concurrency Limit."""

    assignment_limit: int

    async def apply(self, host: Host) -> None:
        await host.configure(assignment_limit=self.assignment_limit, actor=self.actor)


@frozen
class SetScope(HumanChange):
    """A bot's new scope."""

    bot: str
    scope: str

    async def apply(self, host: Host) -> None:
        await host.set_scope(self.bot, self.scope, actor=self.actor)


@frozen
class Grant(HumanChange):
    """A new Workspace Grant."""

    bot: str
    folder: str
    write: bool = False
    shell: bool = False
    network: bool = False
    unconfined_shell: bool = False
    conversation: str | None = None

    async def apply(self, host: Host) -> str:
        grant = await host.grant_workspace(
            self.bot,
            checked_text("folder", self.folder),
            write=self.write,
            shell=self.shell,
            network=self.network,
            unconfined_shell=self.unconfined_shell,
            conversation=self.conversation,
            actor=self.actor,
        )
        return grant.id


@frozen
class Revoke(HumanChange):
    """The end of a Workspace Grant or a Service Grant."""

    grant_id: str

    async def apply(self, host: Host) -> None:
        is_service = any(grant.id == self.grant_id for grant in await host.service_grants())
        await (host.revoke_service if is_service else host.revoke_workspace)(self.grant_id, actor=self.actor)


@frozen
class Resume(HumanChange):
    """The decision to let a restored profile run."""

    async def apply(self, host: Host) -> None:
        await host.resume(actor=self.actor)


@frozen
class Forget(HumanChange):
    """The erasure of a person. What it makes is its report, so it returns that, as JSON, in place of an id."""

    sender: str

    async def apply(self, host: Host) -> str:
        return dumps(asdict(await host.forget(self.sender, actor=self.actor)))


CHANGES: dict[str, type[HumanChange]] = {
    kind.__name__: kind
    for kind in (Answer, Say, Stop, Retry, Dismiss, Configure, SetScope, Grant, Revoke, Resume, Forget)
}


def parse_change(name: str, arguments: Any) -> HumanChange:
    """Values are passed on as they came, so that the Host refuses a wrong one and nothing converts it."""
    if name not in CHANGES:
        raise Refused("not-found", f"There is no such change. Choose from: {', '.join(CHANGES)}.")
    try:
        change = CHANGES[name](**arguments)
    except TypeError:
        names = ", ".join(field.name for field in fields(CHANGES[name]))
        raise invalid(name, f"takes a JSON object with {names}") from None
    checked_name("actor", change.actor)
    return change


def _not_blank(text: str) -> str:
    if not checked_text("text", text).strip():
        raise invalid("text", "must not be blank")
    return text
