"""A story as a Mermaid sequence diagram."""

import re
from collections.abc import Iterator

from ..kernel.events import Kind
from ..values.items import ActorKind
from ..values.text import clip, printable
from .trace import Party, Said, Story

_CHARS = 60
_NOT_PLAIN = re.compile(r"[^\w ,.?!'()/…-]")


def to_sequence(story: Story) -> str:
    """An arrow for each Source Event, and a note where an Assignment's liveness changes."""
    parties: dict[Party, str] = {}

    def alias(party: Party) -> str:
        return parties.setdefault(party, f"p{len(parties) + 1}")

    def body() -> Iterator[str]:
        for line in story.lines:
            if isinstance(line, Said):
                arrow = "->>" if line.kind in (Kind.MESSAGE, Kind.REQUEST) else "-->>"
                said = _plain(" ".join(filter(None, (line.id, line.kind, line.label and f"({line.label})"))))
                yield f"{alias(line.sender)}{arrow}{alias(line.recipient)}: {said}" + (
                    f"<br/>{_plain(line.text)}" if line.text.strip() else ""
                )
            elif line.machine == "liveness" and line.source != line.dest:
                yield f"Note over {alias(Party(ActorKind.ASSIGNMENT, line.subject_id))}: {line.dest}"

    steps = list(body())
    cast = [
        f"{'actor' if party.kind == ActorKind.HUMAN else 'participant'} {name} as {_plain(party.name)}"
        for party, name in parties.items()
    ]
    return "sequenceDiagram\n" + "".join(f"    {line}\n" for line in cast + steps)


def _plain(text: str) -> str:
    """One short line, with all that Mermaid could take for syntax or markup written as its entity codes."""
    return _NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", printable(clip(" ".join(text.split()), _CHARS)))
