"""The reference pages name all that the product has."""

import inspect
import re
from pathlib import Path

import attrs
import pytest

from botharness import Host
from botharness.tools import TOOLS

ROOT = Path(__file__).parents[1]


def words_in_code(*pages):
    text = "".join(page.read_text("utf-8") for page in pages)
    return {word for span in re.findall(r"`([^`\n]+)`", text) for word in re.findall(r"[\w-]+", span)}


def test_every_host_method_is_in_the_api_page():
    methods = {name for name, _ in inspect.getmembers(Host) if not name.startswith("_")}
    assert methods - words_in_code(ROOT / "docs/api.md") == set()


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_every_tool_and_argument_is_in_the_manual(tool):
    names = {tool.__name__, *(field.name for field in attrs.fields(tool))}
    assert names - words_in_code(ROOT / "docs/tools.md", ROOT / "docs/memory.md") == set()


def test_every_refusal_code_is_in_the_manual():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("botharness/**/*.py"))
    codes = set(re.findall(r'Refused\(\s*"([a-z0-9-]+)"', source))
    assert len(codes) > 30
    assert codes - words_in_code(*ROOT.glob("docs/*.md")) == set()
