"""Values as a terminal shows them. Rich is given only `Text`, so nothing that was stored is read as markup."""

import time
from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ...kernel.repairs import Repair
from ...operations.listings import OpenAsk, Reach
from ...operations.status import BotStatus, Status
from ...tools.assignments import AssignmentInfo
from ...values.text import clip, printable
from .invocation import Invocation

Shown = Iterator[RenderableType]

STYLES = {
    **dict.fromkeys(("starting", "running", "in-step", "between-steps", "completed"), "green"),
    **dict.fromkeys(("stopping", "aborting", "queued", "blocked", "waiting-human"), "yellow"),
    **dict.fromkeys(("error", "failed"), "red"),
    "stopped": "dim",
}


def text(value: str, style: str = "") -> Text:
    return Text(printable(value.replace("\r\n", "\n")), style)


def line(value: str, style: str = "", limit: int = 160) -> Text:
    return text(clip(" ".join(value[: limit * 4].split()), limit), style)


def state(name: str) -> Text:
    return text(name, STYLES.get(name, ""))


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def ago(at: float) -> str:
    seconds = max(time.time() - at, 0)
    size, unit = next(
        pair for pair in ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s")) if max(seconds, 1) >= pair[0]
    )
    return f"{seconds // size:.0f} {unit} ago"


def table(heads: Sequence[str], rows: Iterable[Sequence[Text]], *, fixed: int = 1) -> Table:
    """The first `fixed` columns are never folded, so that an id can be copied."""
    columns = (Column(head, no_wrap=n < fixed, overflow="fold") for n, head in enumerate(heads))
    shown = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=any(heads))
    for row in rows:
        shown.add_row(*row)
    return shown


def show_status(run: Invocation, now: Status) -> Shown:
    host = Text("a Host is running", "green") if now.running else Text("no Host is running", "yellow")
    yield Text.assemble(
        text(now.profile, "bold"), ": ", host, f", {now.slots_held} of {now.assignment_limit} slots held"
    )
    if now.paused:
        yield text(f"It was restored, and is paused until: {run.hint('resume')}", "yellow")
    yield Text()
    rows = (
        (
            line(bot.name, "bold"),
            text(bot.scope),
            _turns(bot),
            Text(", ").join(text(f"{count:,} {name}", STYLES.get(name, "")) for name, count in bot.assignments.items()),
            text("\n".join(f"{waiting.count:,} {waiting.why}" for waiting in bot.inbox)),
        )
        for bot in now.bots
    )
    yield (
        table(("Bot", "Scope", "Turns", "Unfinished Assignments", "Inbox"), rows)
        if now.bots
        else Text("It has no bots.")
    )
    if now.open_asks or now.repairs or now.unsent:
        yield Text()
    if now.open_asks:
        yield text(f"{counted(now.open_asks, 'ask')} to answer: {run.hint('asks')}", "yellow")
    if now.repairs:
        yield text(f"{counted(now.repairs, 'repair')} to decide: {run.hint('repairs')}", "red")
    if now.unsent:
        yield text(f"{counted(now.unsent, 'message')} queued for a provider")


def _turns(bot: BotStatus) -> Text:
    lines = []
    if bot.open_turns:
        lines.append(text(f"{bot.open_turns:,} running", "green"))
    if bot.queued_turns:
        lines.append(text(f"{bot.queued_turns:,} queued", "yellow"))
    if bot.root_id:
        lines.append(Text.assemble("oldest: " * (bot.open_turns > 1), state(bot.orchestrator), f" for {bot.root_id}"))
    return Text("\n").join(lines or [state(bot.orchestrator)])


def show_assignments(rows: Sequence[AssignmentInfo]) -> Table:
    def report(row: AssignmentInfo) -> Text:
        if not (latest := row.latest_report):
            return Text()
        label = text(f"asks {row.ask_id}", "yellow") if row.ask_id else state(latest.state)
        return Text.assemble(label, ": ", line(latest.preview, limit=60))

    return table(
        ("Session", "Bot", "Liveness", "Updated", "Purpose", "Latest report"),
        (
            (
                text(row.session_id, "bold"),
                line(row.bot, limit=20),
                state(row.liveness),
                text(ago(row.updated_at), "dim"),
                line(row.purpose, limit=60),
                report(row),
            )
            for row in rows
        ),
        fixed=4,
    )


def show_asks(asks: Sequence[OpenAsk]) -> Shown:
    for ask in asks:
        where = f" ({ask.conversation})" if ask.conversation else ""
        yield Text.assemble(text(ask.id, "bold yellow"), "  ", line(f"for {ask.requester_name}{where}"))
        yield Padding.indent(line(f"{ask.session_id} of {ask.bot}, {ago(ask.at)}: {ask.purpose}", "dim"), 4)
        yield Padding.indent(text(clip(ask.text, 2000)), 4)


def show_repairs(repairs: Sequence[Repair]) -> Table:
    return table(
        ("Repair", "Kind", "Bot", "About", "What happened"),
        (
            (
                text(each.id, "bold"),
                text(each.kind, "red"),
                line(each.bot, limit=20),
                text(each.event_id),
                line(each.text, limit=600),
            )
            for each in repairs
        ),
        fixed=4,
    )


def show_grants(grants: Reach) -> RenderableType:
    def rights(*held: tuple[str, bool]) -> str:
        return ", ".join(name for name, is_held in held if is_held)

    rows = [
        *(
            (
                each.id,
                f"{each.bot}, only in {grants.titles[each.conversation]}" if each.conversation else each.bot,
                rights(
                    ("read", True),
                    ("write", each.write),
                    ("unconfined shell" if each.unconfined_shell else "shell", each.shell),
                    ("network", each.network),
                ),
                str(each.folder),
            )
            for each in grants.workspaces
        ),
        *((each.id, each.bot, "write first", each.channel) for each in grants.services),
        *(("", each.bot, "use Memory", each.folder) for each in grants.memories),
        *(("", each.account, f"hear the {each.kind}", each.id) for each in grants.allowed),
    ]
    cells = ([text(cell) for cell in row] for row in rows)
    return table(("Grant", "Whose", "May", "Where"), cells) if rows else Text("Nothing is granted.")
