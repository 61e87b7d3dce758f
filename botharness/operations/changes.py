"""The changes that a Human can ask for from outside the application. Each is a call of the Host, which checks it."""

from typing import Any

from attrs import fields, frozen

from ..errors import Refused, invalid
from ..host import Host
from ..values.text import checked_name, checked_text


@frozen
class Change:
    """A change that a Human asks for. `actor` is that Human, as the audit trail names them."""

    actor: str

    async def apply(self, host: Host) -> str | None:
        """Returns the id of what it made, if it made something."""
        raise NotImplementedError


@frozen
class Answer(Change):
    ask_id: str
    text: str

    async def apply(self, host: Host) -> str:
        return await host.answer(self.ask_id, _not_blank(self.text), sender=self.actor)


@frozen
class SendDm(Change):
    bot: str
    text: str

    async def apply(self, host: Host) -> str:
        return await host.send_dm(self.bot, _not_blank(self.text), sender=self.actor)


@frozen
class Stop(Change):
    session_id: str

    async def apply(self, host: Host) -> None:
        await host.stop_assignment(self.session_id, actor=self.actor)


@frozen
class Retry(Change):
    repair_id: str

    async def apply(self, host: Host) -> None:
        await host.retry_repair(self.repair_id, actor=self.actor)


@frozen
class Dismiss(Change):
    repair_id: str

    async def apply(self, host: Host) -> None:
        await host.dismiss_repair(self.repair_id, actor=self.actor)


@frozen
class Configure(Change):
    assignment_limit: int

    async def apply(self, host: Host) -> None:
        await host.configure(assignment_limit=self.assignment_limit, actor=self.actor)


@frozen
class Grant(Change):
    bot: str
    folder: str
    write: bool = False
    shell: bool = False
    network: bool = False
    unconfined_shell: bool = False

    async def apply(self, host: Host) -> str:
        grant = await host.grant_workspace(
            self.bot,
            checked_text("folder", self.folder),
            write=self.write,
            shell=self.shell,
            network=self.network,
            unconfined_shell=self.unconfined_shell,
            actor=self.actor,
        )
        return grant.id


@frozen
class Revoke(Change):
    """A Workspace Grant or a Service Grant."""

    grant_id: str

    async def apply(self, host: Host) -> None:
        is_service = any(grant.id == self.grant_id for grant in await host.service_grants())
        await (host.revoke_service if is_service else host.revoke_workspace)(self.grant_id, actor=self.actor)


@frozen
class Resume(Change):
    async def apply(self, host: Host) -> None:
        await host.resume(actor=self.actor)


CHANGES: dict[str, type[Change]] = {
    kind.__name__: kind for kind in (Answer, SendDm, Stop, Retry, Dismiss, Configure, Grant, Revoke, Resume)
}


def parse_change(name: str, arguments: Any) -> Change:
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
