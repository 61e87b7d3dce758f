"""Diagrams of the machines, drawn from the declarations that run."""

from .dot import to_dot, to_svg
from .folder import stale_diagrams, write_diagrams
from .mermaid import to_mermaid
from .picture import Arrow, Move, Node, Picture, picture_of

__all__ = [
    "Arrow",
    "Move",
    "Node",
    "Picture",
    "picture_of",
    "stale_diagrams",
    "to_dot",
    "to_mermaid",
    "to_svg",
    "write_diagrams",
]
