"""A story as a terminal shows it."""

import time

from rich.text import Text

from ...operations.trace import Moved, Said, Story
from ...values.text import clip
from .screen import Shown, counted, line, state, table, text

_KINDS = {"message": "bold", "request": "cyan", "ask": "yellow", "report": "magenta", "undelivered": "red"}


def show_story(story: Story, *, everything: bool) -> Shown:
    # Its later lines are indented, so that none can pass for one of ours.
    yield Text.assemble(text(story.id, "bold"), f" ({story.kind}): ", text(story.text.replace("\n", "\n    ")))
    if not story.lines:
        return
    start = story.lines[0].at
    yield text(time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(start)), "dim")
    yield Text()
    told = [each for each in story.lines if everything or isinstance(each, Said) or not each.routine]
    rows = (
        (text(_since(each.at - start), "dim"), *(_said(each) if isinstance(each, Said) else _moved(each)))
        for each in told
    )
    yield (shown := table(("", "", ""), rows, fixed=2))
    shown.columns[0].justify = "right"
    yield Text()
    for subject in story.subjects:
        if subject.awaits:
            about = f" ({subject.event_id})" if subject.event_id else ""
            why = f" ({subject.reason})" if subject.reason else ""
            yield line(f"Now: {subject.machine} {subject.id}{about}: {subject.awaits}{why}", "yellow", 800)
    if not any(subject.awaits for subject in story.subjects):
        yield Text("Nothing of this is waiting.")
    for subagent in story.subagents:
        under = f", under {subagent.parent_id}" if subagent.parent_id else ""
        yield line(f"Subagent {subagent.id}{under}{' (running)' if subagent.running else ''}: {subagent.label}")
    if story.tokens.input_tokens or story.tokens.output_tokens:
        yield text(f"Tokens: {story.tokens.input_tokens:,} in, {story.tokens.output_tokens:,} out")
    if hidden := len(story.lines) - len(told):
        yield text(f"--all shows {counted(hidden, 'more transition')}.", "dim")
    if story.cut:
        yield Text("The story is longer than this. Trace one of its messages to see that part.", "dim")


def _said(said: Said) -> tuple[Text, Text]:
    label = f" ({said.label})" if said.label else ""
    head = line(f"{said.sender.name} → {said.recipient.name}: {said.kind}{label}", _KINDS.get(said.kind, ""))
    body = Text.assemble(head, "\n", text(clip(said.text, 600))) if said.text else head
    return text(said.id, "bold"), body


def _moved(move: Moved) -> tuple[Text, Text]:
    path = (
        Text.assemble(move.source, " → ", state(move.dest)) if move.source != move.dest else Text(f"stays {move.dest}")
    )
    return text(move.subject_id, "dim"), Text.assemble(f"{move.machine} ", path, f" ({move.trigger})", style="dim")


def _since(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"+{seconds / size:.1f} {unit}"
    return f"{seconds:+.3f} s"
