"""Who owns which Session, who delegated to whom, and the tokens that it all took."""

from attrs import frozen

from ..kernel.kernel import Kernel
from ..values import ids
from ..values.text import clip

MAX_SUBAGENTS = 200
_TOP = 10


@frozen
class Subagent:
    """`parent_id` is None for a child of the Session's main agent."""

    id: str
    parent_id: str | None
    label: str
    running: bool


@frozen
class Spent:
    """`id` is what to trace, if there is such a thing."""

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
    """Those that run come first."""
    sql = "SELECT id, parent, label, running FROM subagents WHERE session = ? ORDER BY running DESC, id LIMIT ?"
    rows = kernel.store.all(sql, (ids.number(ids.SESSION, session_id), MAX_SUBAGENTS))
    return tuple(Subagent(id, parent, label, bool(running)) for id, parent, label, running in rows)


def token_use(kernel: Kernel) -> TokenUse:
    def top(column: str) -> list[tuple[int, int, int]]:
        return kernel.store.all(
            f"SELECT {column}, sum(input), sum(output) FROM tokens WHERE {column} GROUP BY 1"
            f" ORDER BY sum(input) + sum(output) DESC LIMIT {_TOP}"
        )

    def text(event: int) -> str:
        found = kernel.events.get(event)
        return clip(found.text, 120) if found else "(pruned)"

    def session_name(id: int) -> str:
        session = kernel.sessions[id]
        return text(session.purpose) if session.purpose else f"The Orchestrator of {kernel.bots[session.bot].name}"

    totals = kernel.store.all(
        "SELECT bot, role, sum(input), sum(output) FROM tokens JOIN sessions ON sessions.id = session"
        " GROUP BY 1, 2 ORDER BY sum(input) + sum(output) DESC"
    )
    return TokenUse(
        tuple(Spent(None, f"{kernel.bots[bot].name}: {role} Sessions", *used) for bot, role, *used in totals),
        tuple(Spent(f"{ids.SESSION}{id}", session_name(id), *used) for id, *used in top("session")),
        tuple(Spent(f"{ids.EVENT}{id}", text(id), *used) for id, *used in top("root")),
    )
