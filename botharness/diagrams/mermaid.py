"""A picture in Mermaid, as a flowchart: unlike a state diagram, that can give a tag a shape of its own."""

from .palette import FINAL, INITIAL, INK, LINE, STATE, TAG, TAG_LINE
from .picture import GENERATED, Picture

_TAGS_ACROSS = 5
_SPACING = '%%{init: {"flowchart": {"nodeSpacing": 25, "rankSpacing": 40, "padding": 8}}}%%'
_CLASSES = (
    f"classDef state fill:{STATE},stroke:{LINE},color:{INK}",
    f"classDef initial fill:{INITIAL},stroke:{LINE},color:{INK}",
    f"classDef final fill:{FINAL},stroke:{LINE},color:{INK},stroke-width:3px",
    f"classDef tag fill:{TAG},stroke:{TAG_LINE},color:{INK},stroke-dasharray:4",
)


def to_mermaid(picture: Picture) -> str:
    lines = []
    for node in picture.nodes:
        loop = picture.loop(node)
        label = f"<b>{node.state}</b>" + (f"<br>↻ {'<br>'.join(loop.label)}" if loop else "")
        lines.append(f'{_id(node.id)}("{label}"):::{"initial" if node.initial else "final" if node.final else "state"}')
    for arrow in picture.drawn:
        tag = f'["{"<br>".join(arrow.tag)}"]:::tag' if arrow.tag else ""
        lines.append(f'{_id(arrow.tail_id)}{tag} -->|"{"<br>".join(arrow.label)}"| {_id(arrow.dest.id)}')
    # Mermaid sets tags side by side, and a page shrinks a wide chart until it cannot be read.
    direction = "LR" if sum(bool(arrow.tag) for arrow in picture.arrows) > _TAGS_ACROSS else "TB"
    body = "".join(f"    {line}\n" for line in (*lines, *_CLASSES))
    return f"%% {GENERATED}\n{_SPACING}\nflowchart {direction}\n{body}"


def _id(id: str) -> str:
    return id.replace("-", "_")  # Mermaid reads two hyphens as an arrow.
