"""A picture in Mermaid, as a flowchart: unlike a state diagram, that can give a tag a shape of its own."""

from .palette import FINAL, INITIAL, INK, LINE, STATE, TAG, TAG_LINE
from .picture import GENERATED, Picture

_PADDING = '%%{init: {"flowchart": {"padding": 8}}}%%'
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
        lines.append(f'{_id(arrow.sources[0].id)} -->|"{"<br>".join(arrow.label)}"| {_id(arrow.dest.id)}')
    for node in filter(picture.tag, picture.nodes):
        rows = "<br>".join(
            f"<b>{'<br>'.join(each.label)}</b><br>{'<br>'.join(each.origin)}" for each in picture.tag(node)
        )
        lines.append(f'{_id(node.tag_id)}["{rows}"]:::tag -.-> {_id(node.id)}')
    body = "".join(f"    {line}\n" for line in (*lines, *_CLASSES))
    return f"%% {GENERATED}\n{_PADDING}\nflowchart TB\n{body}"


def _id(id: str) -> str:
    return id.replace("-", "_")  # Mermaid reads two hyphens as an arrow.
