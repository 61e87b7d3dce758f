"""The person whom these tests forget, and the search for what is left of her."""

import subprocess
import sys

from botharness.operations.doctor import examine

NAME = "zelda"
SECRET = "plugh-42"

_SEARCH = """
import pathlib, sys
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*")):
    content = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
    for word in sys.argv[2:]:
        if word.lower().encode() in content.lower():
            print(f"{path.name}: {word}")
"""


def found(folder, *words):
    """Each file that holds one of the words. Another process reads them, as closing one here would drop its locks."""
    line = [sys.executable, "-IS", "-c", _SEARCH, str(folder), *(words or (NAME, SECRET))]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout.splitlines()


def problems(folder):
    return [problem for check in examine(folder) for problem in check.problems]


def assert_gone(folder, *words):
    assert found(folder, *words) == []
    assert problems(folder) == []
