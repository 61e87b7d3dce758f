"""A picture in Graphviz's DOT language, and as the SVG that Graphviz makes of it."""

import hashlib
import subprocess
from collections.abc import Iterator
from html import escape

from ..errors import Refused
from .palette import FINAL, INITIAL, INK, LINE, NOTE, STATE, TAG, TAG_LINE
from .picture import GENERATED, Arrow, Picture

_FONT = 'fontname="Arial,Helvetica,sans-serif"'
_STYLE = (
    "graph [nodesep=0.3, ranksep=0.35, pad=0.2]",
    f'node [{_FONT}, shape=box, style="rounded,filled", margin="0.16,0.08", color="{LINE}", fontcolor="{INK}"]',
    f'edge [{_FONT}, fontsize=11, arrowsize=0.8, color="{LINE}", fontcolor="{INK}"]',
)
_TAG_STYLE = f'style="filled,dashed", color="{TAG_LINE}", fillcolor="{TAG}", fontsize=11, margin=0.04'


def to_dot(picture: Picture) -> str:
    lines = [*_STYLE, *_nodes(picture), *_lines(picture)]
    body = "".join(f"    {line}\n" for line in lines)
    return f'// {GENERATED}\ndigraph "{picture.name}" {{\n    id="{picture.name}"\n{body}}}\n'


def to_svg(picture: Picture) -> str:
    """It needs Graphviz's `dot` on PATH."""
    try:
        drawn = subprocess.run(["dot", "-Tsvg"], input=to_dot(picture), capture_output=True, encoding="utf-8")
    except FileNotFoundError as error:
        raise Refused("graphviz-missing", "SVG needs Graphviz's `dot` on PATH. Install Graphviz.") from error
    if drawn.returncode:
        raise Refused("graphviz-failed", f"Graphviz could not draw {picture.name}: {drawn.stderr.strip()}")
    svg = drawn.stdout[drawn.stdout.index("<svg") :]
    return svg_stamp(picture) + svg.replace(' id="a_', ' id="')  # Graphviz puts a_ before the id of a link.


def svg_stamp(picture: Picture) -> str:
    """An SVG's first line. It tells what was drawn, which the bytes cannot: they differ with Graphviz's version."""
    return f"<!-- {GENERATED} DOT {hashlib.sha256(to_dot(picture).encode()).hexdigest()[:16]} -->\n"


def _nodes(picture: Picture) -> Iterator[str]:
    for node in picture.nodes:
        rows = f"<tr><td><b>{escape(node.state)}</b></td></tr>"
        if loop := picture.loop(node):
            rows += _row(loop, f'<font point-size="11" color="{NOTE}">↻ {_text(loop.label)}</font>')
        fill = INITIAL if node.initial else FINAL if node.final else STATE
        yield _table(node.id, f'fillcolor="{fill}", penwidth={2.5 if node.final else 1}', rows)
        if tag := picture.tag(node):
            rows = "".join(_row(arrow, f"<b>{_text(arrow.label)}</b><br/>{_text(arrow.origin)}") for arrow in tag)
            yield _table(node.tag_id, _TAG_STYLE, rows)


def _table(id: str, look: str, rows: str) -> str:
    return f'"{id}" [id="{id}", {look}, label=<<table border="0" cellspacing="0">{rows}</table>>]'


def _row(arrow: Arrow, text: str) -> str:
    # Graphviz gives a cell an element of its own only if it has a link.
    return f'<tr><td id="{arrow.id}" href="#{arrow.dest.id}" title="to {arrow.dest.state}">{text}</td></tr>'


def _text(lines: tuple[str, ...]) -> str:
    return "<br/>".join(map(escape, lines))


def _lines(picture: Picture) -> Iterator[str]:
    """States go down the page in their declared order, so an arrow to an earlier one is laid out backwards."""
    rank = {node: (node.final, index) for index, node in enumerate(picture.nodes)}
    for arrow in picture.drawn:
        tail, head, label = arrow.sources[0], arrow.dest, "".join(f" {line} \\l" for line in arrow.label)
        options = f'id="{arrow.id}", label="{label}"'
        if rank[head][1] == rank[tail][1] + 1:
            options += ", weight=30"  # More than a tag's, so that an ordinary life runs straight down.
        if rank[head] < rank[tail]:
            tail, head, options = head, tail, f"{options}, dir=back"
        yield f'"{tail.id}" -> "{head.id}" [{options}]'
    for node in filter(picture.tag, picture.nodes):
        yield f'"{node.tag_id}" -> "{node.id}" [id="{node.tag_id}-line", color="{TAG_LINE}", weight=10]'
