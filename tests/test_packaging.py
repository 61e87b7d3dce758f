"""The package as its users get it: installed away from the checkout, with its base dependencies alone."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
GIT = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")


def run(*command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]):
        run(*GIT, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dependencies(tmp_path_factory):
    """Links to the base dependencies and to theirs, so that the tests need no index and see no extra."""
    folder, wanted = tmp_path_factory.mktemp("dependencies"), list(PROJECT["dependencies"])
    while wanted:
        requirement = Requirement(wanted.pop())
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            found = distribution(requirement.name)
            wanted += found.requires or []
            for top in {file.parts[0] for file in found.files} - {"..", *os.listdir(folder)}:
                (folder / top).symlink_to(found.locate_file(top))
    return folder


@pytest.fixture(scope="module", params=["wheel", "sdist", "git"])
def site(request, clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "git":
        source = f"git+{clone.as_uri()}"
    else:
        run(sys.executable, "-m", "build", "--no-isolation", f"--{request.param}", "--outdir", folder, clone)
        (source,) = folder.iterdir()
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source)
    return folder / "site"


@pytest.fixture
def python(site, dependencies, tmp_path):
    """Runs Python in a user's project, which has a machines.py of its own. `-S` hides this environment."""
    (tmp_path / "machines.py").write_text("OWNER = 'the user'\n")
    environment = {**os.environ, "PYTHONPATH": f"{site}{os.pathsep}{dependencies}"}
    return lambda *arguments: run(sys.executable, "-S", *arguments, cwd=tmp_path, env=environment)


def test_the_round_trip_example_runs(python, tmp_path):
    assert python(shutil.copy(ROOT / "docs/examples/round_trip.py", tmp_path)) == "Painted it blue.\n"


def test_a_users_machines_and_ours_do_not_meet(python, site):
    shown = python("-c", "import botharness.machines, machines; print(machines.OWNER, botharness.machines.__file__)")
    assert shown == f"the user {site / 'botharness/machines/__init__.py'}\n"


def test_every_source_file_is_installed_and_nothing_else(site, clone):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}

    expected = files(clone / "botharness") | {"machines" / path for path in files(clone / "machines")}
    expected |= {"web/inspector/drawings" / path for path in files(clone / "diagrams")}
    assert {*map(Path, ("py.typed", "store/generation_1/botharness.sql", "web/inspector/drawings/ask.svg"))} < expected
    assert files(site / "botharness") == expected - {Path("testing/fixtures.py")}  # It becomes the pytest plugin.
    metadata = f"botharness-{PROJECT['version']}.dist-info"
    assert set(os.listdir(site)) - {"__pycache__"} == {"bin", "botharness", "pytest_botharness.py", metadata}


def test_the_command_runs_the_demo_and_draws_the_machines(python, site, tmp_path):
    assert "botharness/machines/ has" in python(site / "bin/botharness", "demo")
    python(site / "bin/botharness", "diagrams")
    assert "flowchart" in (tmp_path / "diagrams/ask.mmd").read_text("utf-8")


@pytest.mark.parametrize(
    ("extra", "use"),
    [
        ("ai", "from botharness import ModelAgent"),
        ("feishu", "import botharness.providers.feishu"),
        ("memory", "import botharness.memory.git"),
        ("temporal", "import botharness.engines.temporal"),
        ("testing", "import botharness.testing.engine_kit"),
        ("webhooks", "import botharness.providers.webhook"),
    ],
)
def test_a_missing_extra_gives_its_install_command(python, extra, use):
    message = python("-c", f"try: {use}\nexcept ModuleNotFoundError as error: print(error)")
    assert f"pip install '.[{extra}]'" in message
    assert extra in PROJECT["optional-dependencies"]
