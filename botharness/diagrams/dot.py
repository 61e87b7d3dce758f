"""A picture in Graphviz's DOT language, and as the SVG that Graphviz makes of it."""

import hashlib
import subprocess
from collections.abc import Iterator
from html import escape

from ..errors import Refused
from .palette import FINAL, INITIAL, INK, LINE, NOTE, STATE, TAG, TAG_LINE
from .picture import GENERATED, Node, Picture

_FONT = 'fontname="Arial,Helvetica,sans-serif"'
_STYLE = (
    "graph [nodesep=0.3, ranksep=0.35, pad=0.2]",
    f'node [{_FONT}, shape=box, style="rounded,filled", margin="0.16,0.08", color="{LINE}", fontcolor="{INK}"]',
    f'edge [{_FONT}, fontsize=11, arrowsize=0.8, color="{LINE}", fontcolor="{INK}"]',
)
_TAG_STYLE = f'style="filled,dashed", color="{TAG_LINE}", fillcolor="{TAG}", fontsize=11, height=0.25, margin=0.06'


def to_dot(picture: Picture) -> str:
    lines = [*_STYLE, *(_node(picture, node) for node in picture.nodes), *_arrows(picture)]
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


def _node(picture: Picture, node: Node) -> str:
    rows = f"<tr><td><b>{escape(node.state)}</b></td></tr>"
    if loop := picture.loop(node):
        text = f'<font point-size="11" color="{NOTE}">↻ {"<br/>".join(map(escape, loop.label))}</font>'
        # Graphviz gives a cell an element of its own only if it has a link.
        rows += f'<tr><td id="{loop.id}" href="#{node.id}" title="keeps the state">{text}</td></tr>'
    fill = INITIAL if node.initial else FINAL if node.final else STATE
    look = f'fillcolor="{fill}", penwidth={2.5 if node.final else 1}'
    return f'"{node.id}" [id="{node.id}", {look}, label=<<table border="0" cellspacing="0">{rows}</table>>]'


def _arrows(picture: Picture) -> Iterator[str]:
    """States go down the page in their declared order, so an arrow to an earlier one is laid out backwards."""
    rank = {node: (node.final, index) for index, node in enumerate(picture.nodes)}
    for arrow in picture.drawn:
        tail, head, label = arrow.tail_id, arrow.dest.id, "".join(f" {line} \\l" for line in arrow.label)
        options = f'id="{arrow.id}", label="{label}"'
        if arrow.tag:
            tag = "\\n".join(arrow.tag)
            yield f'"{tail}" [id="{tail}", {_TAG_STYLE}, label="{tag}"]'
        if rank[arrow.dest] < rank[arrow.sources[0]]:
            tail, head, options = head, tail, f"{options}, dir=back"
        yield f'"{tail}" -> "{head}" [{options}]'
