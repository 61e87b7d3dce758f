"""The machines' SVG, shipped so that the inspector needs no Graphviz.

After a change to a machine, `python -m botharness.web.inspector.drawings` draws them again.
"""

from importlib.resources import files


def drawing(machine: str) -> str:
    return (files(__package__) / f"{machine}.svg").read_text("utf-8")
