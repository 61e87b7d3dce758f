"""The commands that only read, on a profile of release 0.1.0 that no later Host has opened."""

import pytest

from . import kept


def data(profile):
    return [kept.contents(profile / name) for name in ("botharness.db", "sessions.db")]


def is_not_ready(result):
    return result.get("code") == "profile-not-ready"


@pytest.fixture(params=["team", "team-backup"])
def profile(request, home):
    return home / request.param


def test_status_works_or_says_that_it_is_not_ready(profile):
    before, status = data(profile), kept.command(profile, "status")
    assert is_not_ready(status) or [bot["name"] for bot in status["bots"]] == sorted(
        kept.expected()["team"]["read"]["bots"]
    )
    assert data(profile) == before


def test_trace_works_or_says_that_it_is_not_ready(profile):
    before, story = data(profile), kept.command(profile, "trace", kept.id_of("Paint the shed"))
    assert is_not_ready(story) or story["text"] == "Paint the shed"
    assert data(profile) == before


def test_doctor_works_or_says_that_it_is_not_ready(profile):
    before, verdict, status = data(profile), kept.command(profile, "doctor"), kept.command(profile, "status")
    # A check that is refused has the refusal's message as its problem.
    excused = {status["message"]} if is_not_ready(status) else set()
    assert is_not_ready(verdict) or {problem for check in verdict["checks"] for problem in check["problems"]} <= excused
    assert data(profile) == before


def test_backup_works_or_says_that_it_is_not_ready(profile, home):
    before, manifest = data(profile), kept.command(profile, "backup", home / "copy")
    if is_not_ready(manifest):
        assert not (home / "copy").exists()
    else:
        assert {"botharness.db", "sessions.db"} < set(manifest["files"]) and not manifest["missing"]
    assert data(profile) == before


@pytest.mark.parametrize("name", ["team-backup", "dsh-backup"])
def test_a_backup_is_restored_as_it_was_written_and_is_left_so(tmp_path, name):
    backup = kept.unpack(tmp_path) / name

    def files():
        return {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()}

    before = files()
    assert kept.command(tmp_path / "restored", "restore", backup)["status"]["paused"]
    assert kept.problems(tmp_path / "restored") == []
    assert files() == before
