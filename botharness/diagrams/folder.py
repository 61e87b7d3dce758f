"""A folder of diagrams: which of its files differ from the machines, and bringing them up to date."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..errors import Refused
from ..machines import MACHINES, Lifecycle
from .dot import svg_stamp, to_dot, to_svg
from .mermaid import to_mermaid
from .page import page
from .picture import GENERATED, picture_of

PAGE = "README.md"
_SUFFIXES = (".mmd", ".dot", ".svg")


def stale_diagrams(folder: str | os.PathLike[str], *, machines: Iterable[Lifecycle] | None = None) -> list[Path]:
    """The files that are out of date, missing or left over. A missing SVG counts only where Graphviz is installed."""
    with _refusing(folder):
        return list(_changes(Path(folder), machines))


def write_diagrams(folder: str | os.PathLike[str], *, machines: Iterable[Lifecycle] | None = None) -> list[Path]:
    """Write Mermaid and DOT for each machine, SVG where Graphviz is installed, and a page that shows them.

    Returns the files that changed. One that it did not make is never replaced or removed. Without
    Graphviz, an SVG that is out of date is kept, and `stale_diagrams` goes on listing it.
    """
    with _refusing(folder):
        changes = _changes(Path(folder), machines)
        if foreign := [path.name for path in changes if os.path.lexists(path) and not _is_generated(path)]:
            raise Refused(
                "file-in-the-way",
                f"{folder} holds {', '.join(foreign)}, which `botharness diagrams` did not make. "
                "Move that, or choose another folder.",
            )
        texts = {path: make() if make else None for path, make in changes.items() if not make or _can_make(path)}
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            if text is None:
                path.unlink()
            else:
                path.write_text(text, encoding="utf-8", newline="\n")
        return list(texts)


def _changes(folder: Path, machines: Iterable[Lifecycle] | None) -> dict[Path, Callable[[], str] | None]:
    """Each stale file, with what makes its text; or with None, if its machine is gone."""
    machines = list(MACHINES.values() if machines is None else machines)
    texts: dict[Path, str] = {}
    with_svg = set()
    changes: dict[Path, Callable[[], str] | None] = {}
    for picture in map(picture_of, machines):
        mermaid, dot, svg = (folder / f"{picture.name}{suffix}" for suffix in _SUFFIXES)
        texts |= {mermaid: to_mermaid(picture), dot: to_dot(picture)}
        if svg.exists() or _can_make(svg):
            with_svg.add(picture.name)
            if not _read(svg).startswith(svg_stamp(picture)):
                changes[svg] = partial(to_svg, picture)
    texts[folder / PAGE] = page(machines, with_svg)
    changes |= {path: partial(str, text) for path, text in texts.items() if _read(path) != text}
    names = {machine.name for machine in machines}
    for path in folder.glob("*"):
        if path.suffix in _SUFFIXES and path.stem not in names and _is_generated(path):
            changes[path] = None
    return dict(sorted(changes.items()))


def _can_make(path: Path) -> bool:
    return path.suffix != ".svg" or shutil.which("dot") is not None


def _is_generated(path: Path) -> bool:
    return GENERATED in _read(path).partition("\n")[0]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


@contextmanager
def _refusing(folder: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused("storage-failed", f"Could not use {folder} ({error}). Check the path, and retry.") from error
