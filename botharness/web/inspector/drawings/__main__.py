"""Draw the shipped SVG again. It needs Graphviz."""

from pathlib import Path

from ....diagrams import picture_of, to_svg
from ....machines import MACHINES

if __name__ == "__main__":
    for name in MACHINES:
        Path(__file__).with_name(f"{name}.svg").write_text(to_svg(picture_of(name)), "utf-8", newline="\n")
