"""The examples run, and the code in the manual is real."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARK = re.compile(r"<!--\s*example:\s*(\S+)\s*-->")
"""On the line before a block, it says that the block is taken from that file of docs/examples."""


def examples_with_no_test_of_their_own():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    untested = {path for path in EXAMPLES.glob("*.py") if not re.search(rf"[\"'/]{re.escape(path.name)}", tests)}
    return sorted({*untested, EXAMPLES / "round_trip.py"})  # The README's, so that the list is never empty.


def python_blocks(page):
    """Each block's code, its first line's number, and the example that it is marked with."""
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence" and token.info.split()[:1] in (["python"], ["py"]):
            mark = before and before.type == "html_block" and MARK.search(before.content)
            yield token.content, token.map[0] + 2, mark[1] if mark else None


def is_excerpt(block, source):
    """Whether the block is a run of the source's lines, but for indentation and blank lines. `...` skips ahead."""

    def lines(text):
        return [line.strip() for line in text.splitlines() if line.strip()]

    pattern = "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line + "\n") for line in lines(block))
    return re.search(f"^{pattern}", "\n".join(lines(source)) + "\n", re.MULTILINE) is not None


@pytest.mark.parametrize("example", examples_with_no_test_of_their_own(), ids=lambda example: example.name)
def test_an_example_runs(example, tmp_path):
    ran = subprocess.run([sys.executable, example], cwd=tmp_path, input=b"", capture_output=True, timeout=120)
    assert ran.returncode == 0, ran.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual_compiles_and_matches_its_example(page):
    blocks = list(python_blocks(page))
    for code, line, example in blocks:
        compile("\n" * (line - 1) + code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if example:
            source = (EXAMPLES / Path(example).name).read_text("utf-8")
            assert is_excerpt(code, source), f"{page.name}:{line} differs from {example}"
    marks = MARK.findall(page.read_text("utf-8"))
    assert marks == [example for *_, example in blocks if example], "a mark is not directly before a Python block"


@pytest.mark.parametrize(
    ("block", "matches"),
    [("b = 2\nc = 3", True), ("a = 1\n...\nc = 3", True), ("a = 1\nc = 3", False), ("b = 3", False), ("= 2", False)],
)
def test_an_excerpt_keeps_whole_lines_in_order(block, matches):
    assert is_excerpt(block, "a = 1\nif a:\n    b = 2\n\n    c = 3\n") == matches
