"""The loader of an application's code, which a command is given as a module's name or as a .py file."""

import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import Refused


def import_named(path: str, *, folder: Path = Path()) -> Any:
    """Return the object that "module:name" or "path/file.py:name" names. Raises `Refused`, as `load_module` does."""
    source, _, name = path.rpartition(":")
    if not source or not name:
        raise Refused("not-found", f"{path!r} is neither module:name nor file.py:name. Give one of those.")
    module = load_module(source, wanted=f"`{name}`", folder=folder)
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise Refused("not-found", f"{source} has no `{name}`. Define it there, or correct the name.") from None


def load_module(source: str, *, wanted: str, folder: Path = Path()) -> ModuleType:
    """Import a module or a .py file, looking in `folder` first. `wanted` tells a refusal what it should define.

    What is missing is refused as `not-found`. Any other error in the module's own code is raised as it is.
    """
    file, dotted = folder / source, source
    if Path(source).suffix == ".py":
        if not file.is_file():
            raise Refused("not-found", f"There is no file {source}. Give the file or module that has {wanted}.")
        folder, dotted = file.parent, file.stem
    if not all(part.replace("-", "_").isidentifier() for part in dotted.split(".")):
        raise Refused("not-found", f"{source!r} is neither a module's name nor a .py file. Give one of those.")
    sys.path.insert(0, str(folder.absolute()))
    try:
        return import_module(dotted)
    except ModuleNotFoundError as error:
        message = f"{source} cannot be imported: {error}. Check the name, the current folder and what is installed."
        raise Refused("not-found", message) from error
