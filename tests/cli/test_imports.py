"""An application's code is found by its module's name or by its file."""

import sys

import pytest

from botharness import Refused
from botharness.values.imports import import_named


@pytest.fixture(autouse=True)
def application(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/shed.py").write_text("class Shed:\n    colour = 'blue'\n")
    (tmp_path / "app/broken.py").write_text("1 / 0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    for name in ("app", "app.shed", "shed"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("path", ["app.shed:Shed.colour", "app/shed.py:Shed.colour"])
def test_a_name_is_found_from_the_current_folder(path):
    assert import_named(path) == "blue"


@pytest.mark.parametrize("path", ["shed:Shed.colour", "shed.py:Shed.colour"])
def test_a_name_is_found_from_a_given_folder(path, tmp_path):
    assert import_named(path, folder=tmp_path / "app") == "blue"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("app.shed", "neither module:name nor file.py:name"),
        ("app/shed:Shed", "neither a module's name nor a .py file"),
        ("app/barn.py:Barn", "There is no file app/barn.py"),
        ("app.barn:Barn", "No module named 'app.barn'"),
        ("app.shed:Barn", "app.shed has no `Barn`"),
    ],
)
def test_what_is_missing_is_refused_with_the_reason(path, reason):
    with pytest.raises(Refused, match=reason):
        import_named(path)


def test_an_error_in_the_module_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        import_named("app/broken.py:anything")
