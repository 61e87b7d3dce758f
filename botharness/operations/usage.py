"""Who owns which Session, who delegated to whom, and the tokens that it all took."""

from attrs import frozen

from ..kernel.kernel import Kernel
from ..modules.registry.sessions import Sessions
from ..modules.registry.usage import Usage
from ..values import ids
from ..values.text import clip

MAX_SUBAGENTS = 200
_TOP = 10


@frozen
class Subagent:
    """An agent that an Assignment started. `parent_id` is None for a child of the Session's main agent."""

    id: str
    parent_id: str | None
    label: str
    running: bool


@frozen
class Spent:
    """The tokens that one thing took. `id` is what to trace, if there is such a thing."""

    id: str | None
    name: str
    input_tokens: int
    output_tokens: int


@frozen
class TokenUse:
    """The totals by bot and role, and the Sessions and root messages that took the most."""

    bots: tuple[Spent, ...]
    sessions: tuple[Spent, ...]
    roots: tuple[Spent, ...]


def subagents(kernel: Kernel, session_id: str | None) -> tuple[Subagent, ...]:
    """A Session's subagents. Those that run come first."""
    rows = kernel[Usage].list_subagents(ids.number(ids.SESSION, session_id), MAX_SUBAGENTS)
    return tuple(Subagent(id, parent, label, bool(running)) for id, parent, label, running in rows)


def token_use(kernel: Kernel) -> TokenUse:
    def text(event: int) -> str:
        found = kernel.events.get(event)
        return clip(found.text, 120) if found else "(pruned)"

    def session_name(id: int) -> str:
        session = kernel[Sessions][id]
        return text(session.purpose) if session.purpose else f"The Orchestrator of {kernel.bots[session.bot].name}"

    usage = kernel[Usage]
    return TokenUse(
        tuple(Spent(None, f"{kernel.bots[bot].name}: {role} Sessions", *used) for bot, role, *used in usage.by_role()),
        tuple(Spent(f"{ids.SESSION}{id}", session_name(id), *used) for id, *used in usage.top("session", _TOP)),
        tuple(Spent(f"{ids.EVENT}{id}", text(id), *used) for id, *used in usage.top("root", _TOP)),
    )
