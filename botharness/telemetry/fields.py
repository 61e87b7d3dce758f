"""The stable fields of a journal line, which logs and spans share."""

from ..kernel.events import Kind
from ..kernel.journal import Fact, Transition
from ..kernel.kernel import Kernel
from ..values import ids
from ..values.text import clip

TEXT_CHARS = 2000

Fields = dict[str, str | int]


def fields_of(kernel: Kernel, line: Fact | Transition, with_text: bool) -> Fields:
    """A field that does not apply is left out."""
    fields: dict[str, str | int | None] = {"seq": line.seq, "bot": line.bot, "root_id": line.root_id}
    if isinstance(line, Transition):
        fields |= {
            "machine": line.machine,
            "subject_id": line.subject_id,
            "trigger": line.trigger,
            "source": line.source,
            "dest": line.dest,
        }
    else:
        event = kernel.events[ids.number(ids.EVENT, line.item.id)]
        fields |= {
            "event_id": line.item.id,
            "kind": event.kind,
            "label": None if event.kind == Kind.MESSAGE else event.label,
            "actor_kind": event.actor_kind,
            "session_id": ids.public(ids.SESSION, event.session),
            "cause_id": line.item.cause_id,
            "chain_id": f"{ids.EVENT}{event.chain}",
            "size": len(event.text),
            "text": clip(event.text, TEXT_CHARS) if with_text else None,
        }
    return {name: value for name, value in fields.items() if value is not None}
