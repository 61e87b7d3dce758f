"""A failure, three ways: as steps to read, as a Mermaid sequence diagram, and as a pytest case."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ...engines.protocol import ToolCall
from ...kernel.effects import Cancel, Deliver, Send
from ...kernel.rows import OWN
from .jobs import AppliedJob
from .model import Model
from .steps import Violation
from .traces import Failure, fresh
from .world import World

_ID = re.compile(r"(?:\b[\w-]+-|\b[a-z]?)(\d{4})\b")
_NOUNS = {
    "assignments": "Assignment",
    "intents": "request",
    "asks": "ask",
    "orchestrators": "Orchestrator",
    "admissions": "item",
    "outbox": "send",
}


def explain(failure: Failure) -> str:
    story = Retelling(failure)
    return "\n\n".join([story.verdict(), story.steps(), f"```mermaid\n{story.diagram()}\n```", pytest_case(failure)])


def pytest_case(failure: Failure) -> str:
    model, modules = vars(failure.model).get("extends", (failure.model, ()))
    own = [each for each in (model, *modules) if each is not Model]
    imports = "from botharness.testing import replay\n"
    imports += "".join(
        f"from {each.__module__} import {each.__name__}\n" for each in own if each.__module__ != "__main__"
    )
    option = f", model={model.__name__}" * (model is not Model)
    option += f", modules=[{', '.join(module.__name__ for module in modules)}]" * bool(modules)
    steps = "".join(f'        "{step}",\n' for step in failure.trace)
    return f"{imports}\n\ndef test_trace_breaks_no_invariant():\n    replay([\n{steps}    ]{option})"


class Retelling:
    """A failure replayed, with what each of its steps committed."""

    def __init__(self, failure: Failure) -> None:
        self._failure = failure
        self._scenes: list[tuple[str, list[AppliedJob]]] = []
        self._world = world = fresh(failure.model)
        with suppress(Violation):
            for step in failure.trace:
                name, *arguments = step.split()
                world.transcript = []
                self._scenes.append((world.moves[name].describe(arguments), world.transcript))
                world.do(step)

    def verdict(self) -> str:
        violation = self._failure.violation
        return f"{violation.promise}\nBroken: {self._named(violation.problem)}"

    def steps(self) -> str:
        lines = []
        for n, (said, applied_jobs) in enumerate(self._scenes, 1):
            lines.append(f"{n:3}. {said}")
            lines += [f"       {self._named(change)}" for each in applied_jobs for change in _changes(each)]
        return "\n".join(lines)

    def diagram(self) -> str:
        arrows: list[tuple[str, str, str, str]] = []
        for n, (said, applied_jobs) in enumerate(self._scenes, 1):
            arrows.append(("Host", "", "", f"{n}. {said}"))
            arrows += [arrow for each in applied_jobs for arrow in _arrows(each, self._world)]
        arrows.append(("Host", "", "", f"BROKEN: {self._failure.violation.problem}"))
        parties = {name: f"P{n}" for n, name in enumerate(dict.fromkeys(p for a in arrows for p in a[:3:2] if p))}
        lines = ["sequenceDiagram", *(f"    participant {id} as {_plain(name)}" for name, id in parties.items())]
        for source, arrow, target, label in arrows:
            between = f"{parties[source]}{arrow}{parties[target]}" if arrow else f"Note over {parties[source]}"
            lines.append(f"    {between}: {_plain(self._named(label))}")
        return "\n".join(lines)

    def _named(self, text: str) -> str:
        return _ID.sub(lambda match: self._world.db.names.get(int(match[1]), match[0]), text)


def _changes(applied: AppliedJob) -> Iterator[str]:
    if applied.code:
        yield f"refused: {applied.code}"
    for table in (*_NOUNS, *(table for table in applied.after.tables if table.startswith(OWN))):
        for old, new in applied.changed(table):
            if hasattr(new, "root") and (not old or old.state != new.state):
                # An application's own fields are shown once, as its row is made.
                fields = (
                    ""
                    if old or table in _NOUNS
                    else f" ({', '.join(f'{k}={v!r}' for k, v in list(new._asdict().items())[4:])})"
                )
                yield f"{_NOUNS.get(table, 'row')} {new.id}: {f'{old.state} -> ' if old else ''}{new.state}{fields}"


def _arrows(applied: AppliedJob, world: World) -> Iterator[tuple[str, str, str, str]]:
    job = applied.job
    caller = world.name(job.session_id) if job.session_id else "Application" if job.actor else None
    first = job.args[0] if job.args else None
    if job.work == "outbox.settle":
        yield "Provider", "->>", "Host", type(job.args[1]).__name__
    elif caller:
        label = type(first).__name__ if job.work == "router.feed" else job.work.rpartition(".")[2]
        yield caller, "->>", "Host", first.name if isinstance(first, ToolCall) else label
        if applied.code:
            yield "Host", "-->>", caller, f"refused: {applied.code}"
    for effect in applied.effects:
        if isinstance(effect, Deliver):
            items = ", ".join(item.id for item in effect.delivery.items)
            yield "Host", "->>", world.name(effect.session.session_id), f"{effect.delivery.primitive} {items}"
        elif isinstance(effect, Cancel):
            yield "Host", "->>", world.name(effect.session_id), "cancel"
        elif isinstance(effect, Send):
            yield "Host", "->>", "Provider", f"send {effect.intent}"


def _plain(text: str) -> str:
    """Mermaid ends a statement at a semicolon or a new line, and reads `#` and `<` as markup."""
    return re.sub(r"[#;<>]", lambda match: f"#{ord(match[0])};", " ".join(text.split()))
