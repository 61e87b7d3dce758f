"""`botharness demo`, as a process, on real folders."""

import os
import re
import signal
import subprocess
import sys

import pexpect
import pytest

from tests.programs import require

DEMO = [sys.executable, "-m", "botharness", "demo"]


@pytest.fixture
def scratch(tmp_path_factory):
    """The demo's temporary folder, which it must leave as empty as it found it."""
    folder = tmp_path_factory.mktemp("scratch")
    yield folder
    assert os.listdir(folder) == []


@pytest.fixture
def demo(tmp_path, scratch):
    def run(*arguments, prefix=(), status=0, **variables):
        environment = {**os.environ, "COLUMNS": "400", "TMPDIR": str(scratch), "FORCE_COLOR": "", **variables}
        ran = subprocess.run([*prefix, *DEMO, *arguments], cwd=tmp_path, env=environment, capture_output=True)
        assert ran.returncode == status, ran.stderr
        assert status or not ran.stderr
        return re.sub(r" +\n", "\n", (ran.stdout + ran.stderr).decode())

    return run


def fill(folder, files):
    """Make files of these sizes, each newer than the one before."""
    folder.mkdir(parents=True, exist_ok=True)
    for age, (name, size) in enumerate(files.items()):
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(size))
        os.utime(path, (age, age))
    return folder


def findings(output):
    return re.findall("• (.*)", output)


def test_the_question_outlives_the_host_and_its_answer_resumes_the_work(demo, tmp_path):
    fill(tmp_path / "shed", {"a.txt": 500, "deep/b.txt": 300, "c.md": 100, "d.TXT": 1})
    story = [
        "Please survey this folder.",
        "new → starting",
        "Shall I name the largest files, or the newest?",
        "running → idle",
        "The Host has closed",
        "open → answering",
        "answering → answered",
        "• shed/ has 4 files, 901 bytes, 3 .txt; the largest: a.txt, deep/b.txt, c.md\n",
    ]
    assert re.search(".*".join(map(re.escape, story)), demo("shed"), re.DOTALL)
    assert findings(demo("shed", "--answer", "newest"))[0].endswith("the newest: d.TXT, c.md, deep/b.txt")


def test_by_default_it_surveys_the_package(demo):
    found = findings(demo())
    assert len(found) == 5
    assert all(re.search(r"has [1-9]\d* files", line) for line in found)


def test_more_folders_than_the_limit_each_get_one_assignment_and_never_too_many_at_once(demo, tmp_path):
    folders = [fill(tmp_path / f"f{n}", {"file": n + 2}) for n in range(25)]
    output = demo(*folders)
    assert [line.split(";")[0] for line in findings(output)] == [
        f"f{n}/ has 1 file, {n + 2} bytes, 1 with no suffix" for n in range(25)
    ]
    assert output.count("(create)") == 25
    awake = set()
    for session, state in re.findall(r"liveness (\w+): \w+ → (\w+)", output):
        awake = awake - {session} if state == "idle" else awake | {session}
        assert len(awake) <= 3
    assert not awake


def test_odd_names_are_shown_as_text(demo, tmp_path):
    names = {"[red]a[blink] :smile:": 30, "\x1b]0;x\x07two\nlines\u202e": 20, os.fsdecode(b"caf\xe9 \xe6\x97\xa5"): 10}
    output = demo(fill(tmp_path / "[bold]\x1b[2J{x} in detail", names))
    assert findings(output) == [
        r"[bold]\x1b[2J{x} in detail/ has 3 files, 60 bytes, 3 with no suffix; "
        r"the largest: [red]a[blink] :smile:, \x1b]0;x\x07two\nlines\u202e, caf\xe9 日"
    ]
    assert "\x1b" not in output


def test_an_ascii_terminal_gets_the_whole_story(demo, tmp_path):
    assert "the largest: ?.txt" in demo(fill(tmp_path / "shed", {"日.txt": 1}), PYTHONIOENCODING="ascii")


def test_links_are_not_followed_and_a_pipe_is_not_opened(demo, tmp_path):
    folder = fill(tmp_path / "shed", {"a.txt": 5})
    fill(tmp_path / "outside", {"secret": 99})
    for name, target in {"loop": ".", "knot": "knot", "broken": "nowhere", "out": "../outside"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    assert findings(demo(folder)) == ["shed/ has 1 file, 5 bytes, 1 .txt, 4 links not followed; the largest: a.txt"]


def test_what_cannot_be_read_is_counted_and_the_rest_is_surveyed(demo, tmp_path):
    folder = fill(tmp_path / "shed", {"open.txt": 5, "shut.txt": 7, "locked/a.txt": 1, "listed/b.txt": 1})
    for name, mode in {"shut.txt": 0, "locked": 0, "listed": 0o400}.items():
        (folder / name).chmod(mode)
    # Root reads everything, unless it gives that up.
    prefix = [require("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    assert findings(demo(folder, prefix=prefix)) == [
        "shed/ has 3 files, 12 bytes, 3 .txt, 3 unreadable; the largest: shut.txt, open.txt"
    ]


def test_a_folder_named_twice_is_one_and_two_of_one_name_are_told_apart(demo, tmp_path):
    fill(tmp_path / "a/src", {})
    fill(tmp_path / "b/src", {})
    assert findings(demo("a/src", "b/src/", "./a/../a/src")) == [
        "a/src/ has 0 files, 0 bytes; the largest: none",
        "b/src/ has 0 files, 0 bytes",
    ]


def test_it_changes_nothing(demo, tmp_path):
    def state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in (tmp_path, *tmp_path.rglob("*"))}

    fill(tmp_path / "shed", {"a.txt": 5, "deep/b.txt": 3})
    before = state()
    demo(".")
    assert state() == before


def test_all_shows_the_other_machines(demo, tmp_path):
    machines = set(re.findall(r"(\w+) \w+: \S+ → ", demo(".", "--all")))
    assert {"liveness", "ask", "delivery", "orchestrator", "admission"} <= machines


def test_what_cannot_be_surveyed_is_refused_by_name(demo, tmp_path):
    (tmp_path / "file").touch()
    assert "'nowhere' does not exist" in demo("nowhere", status=2)
    assert "'file' is a file" in demo("file", status=2)
    assert "a name in UTF-8" in demo(fill(tmp_path / os.fsdecode(b"\xff"), {}), status=1)
    assert "at most 100 folders" in demo(*(fill(tmp_path / str(n), {}) for n in range(101)), status=1)


def test_an_interrupt_at_a_terminal_ends_it_cleanly(scratch):
    terminal = pexpect.spawn(DEMO[0], DEMO[1:], env={**os.environ, "TMPDIR": str(scratch)}, encoding="utf-8")
    terminal.expect("Please survey")
    terminal.kill(signal.SIGINT)
    rest = terminal.read()
    assert terminal.wait() == 1
    assert "Aborted!" in rest and "Traceback" not in rest
