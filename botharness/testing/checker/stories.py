"""A failure, three ways: as steps to read, as a Mermaid sequence diagram, and as a pytest case."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ...engines.protocol import ToolCall
from ...kernel.effects import Cancel, Deliver, Send
from .model import Model
from .steps import Violation
from .traces import Failure, fresh
from .world import Happening, World

_ID = re.compile(r"\b[a-z]?(\d{4})\b")
_MACHINES = ("assignments", "intents", "asks", "orchestrators", "admissions", "outbox")
_NOUNS = {"assignments": "Assignment", "intents": "request", "asks": "ask", "orchestrators": "Orchestrator"}


def explain(failure: Failure) -> str:
    story = Story(failure)
    return "\n\n".join([story.verdict(), story.steps(), f"```mermaid\n{story.diagram()}\n```", pytest_case(failure)])


def pytest_case(failure: Failure) -> str:
    model, imports, option = failure.model, "from botharness.testing import replay\n", ""
    if model is not Model:
        imports += f"from {model.__module__} import {model.__name__}\n" * (model.__module__ != "__main__")
        option = f", model={model.__name__}"
    steps = "".join(f'        "{step}",\n' for step in failure.trace)
    return f"{imports}\n\ndef test_trace_breaks_no_invariant():\n    replay([\n{steps}    ]{option})"


class Story:
    """A failure replayed, with what each of its steps committed."""

    def __init__(self, failure: Failure) -> None:
        self._failure = failure
        self._scenes: list[tuple[str, list[Happening]]] = []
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
        for n, (said, happenings) in enumerate(self._scenes, 1):
            lines.append(f"{n:3}. {said}")
            lines += [f"       {self._named(change)}" for each in happenings for change in _changes(each)]
        return "\n".join(lines)

    def diagram(self) -> str:
        arrows: list[tuple[str, str, str, str]] = []
        for n, (said, happenings) in enumerate(self._scenes, 1):
            arrows.append(("Host", "", "", f"{n}. {said}"))
            arrows += [arrow for each in happenings for arrow in _arrows(each, self._world)]
        arrows.append(("Host", "", "", f"BROKEN: {self._failure.violation.problem}"))
        parties = {name: f"P{n}" for n, name in enumerate(dict.fromkeys(p for a in arrows for p in a[:3:2] if p))}
        lines = ["sequenceDiagram", *(f"    participant {id} as {_plain(name)}" for name, id in parties.items())]
        for source, arrow, target, label in arrows:
            between = f"{parties[source]}{arrow}{parties[target]}" if arrow else f"Note over {parties[source]}"
            lines.append(f"    {between}: {_plain(self._named(label))}")
        return "\n".join(lines)

    def _named(self, text: str) -> str:
        return _ID.sub(lambda match: self._world.db.names.get(int(match[1]), match[0]), text)


def _changes(happening: Happening) -> Iterator[str]:
    if happening.code:
        yield f"refused: {happening.code}"
    for table in _MACHINES:
        for old, new in happening.changed(table):
            if not old or old.state != new.state:
                noun = _NOUNS.get(table, "item" if table == "admissions" else "send")
                yield f"{noun} {new.id}: {f'{old.state} -> ' if old else ''}{new.state}"


def _arrows(happening: Happening, world: World) -> Iterator[tuple[str, str, str, str]]:
    job = happening.job
    caller = world.name(job.session_id) if job.session_id else "Application" if job.actor else None
    first = job.args[0] if job.args else None
    if job.work == "outbox.settle":
        yield "Provider", "->>", "Host", type(job.args[1]).__name__
    elif caller:
        label = type(first).__name__ if job.work == "feed" else job.work.rpartition(".")[2]
        yield caller, "->>", "Host", first.name if isinstance(first, ToolCall) else label
        if happening.code:
            yield "Host", "-->>", caller, f"refused: {happening.code}"
    for effect in happening.effects:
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
