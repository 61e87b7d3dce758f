import os

import pytest

from botharness.agents.workspace import base, call_workspace_tool, workspace_tools
from botharness.agents.workspace.files import MAX_FILE_BYTES
from botharness.tools import TOOLS
from botharness.values.sessions import WorkspaceGrant

CALLS = {
    "read_file": {},
    "list_files": {},
    "search_files": {"text": "private"},
    "write_file": {"text": "x"},
    "edit_file": {"old": "private", "new": "x"},
}


async def test_a_written_file_is_listed_found_edited_and_read_back(use):
    assert await use("write_file", path="a/b.txt", text="红色\nshed") == {"ok": True, "path": "a/b.txt", "size": 11}
    assert (await use("list_files"))["names"] == ["a/", "state/"]
    assert await use("search_files", text="shed") == {"ok": True, "matches": ["a/b.txt:2: shed"], "complete": True}
    await use("edit_file", path="a/b.txt", old="红", new="蓝")
    assert (await use("read_file", path="a/b.txt"))["text"] == "蓝色\nshed"


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("path", ["../secret.txt", "{top}/secret.txt", "link", "up/secret.txt", "state/profile/x"])
async def test_file_tools_stay_inside_the_workspace_and_out_of_the_profile(use, folder, name, path):
    (folder / "link").symlink_to("../secret.txt")
    (folder / "up").symlink_to("..")
    result = await use(name, path=path.format(top=folder.parent), **CALLS[name])
    assert result["code"] == "outside-workspace"
    assert (folder.parent / "secret.txt").read_text() == "private"


async def test_search_and_listing_follow_no_link_and_skip_the_profile(use, folder):
    (folder / "link").symlink_to("../secret.txt")
    (folder / "up").symlink_to("..")
    assert (await use("search_files", text="private"))["matches"] == []
    assert (await use("list_files", path="state"))["names"] == []


@pytest.mark.parametrize("name", ["read_file", "write_file", "edit_file"])
async def test_a_folder_swapped_for_a_link_after_the_check_leads_nowhere(use, folder, monkeypatch, name):
    (folder / "sub").mkdir()
    check = base.resolve_inside

    def check_then_swap(*arguments, **options):
        target = check(*arguments, **options)
        (folder / "sub").rmdir()
        (folder / "sub").symlink_to("..")
        return target

    monkeypatch.setattr(base, "resolve_inside", check_then_swap)
    assert (await use(name, path="sub/secret.txt", **CALLS[name]))["code"] == "file-error"
    assert (folder.parent / "secret.txt").read_text() == "private"


@pytest.mark.parametrize("name", ["read_file", "write_file", "run_shell"])
async def test_a_workspace_that_was_replaced_by_a_link_grants_nothing(use, folder, name):
    """As a shell under a wider grant, or a checkout, can do."""
    folder.rename(folder.with_name("old"))
    folder.symlink_to(".")
    arguments = {"command": "cat secret.txt"} if name == "run_shell" else {"path": "secret.txt", **CALLS[name]}
    assert (await use(name, **arguments))["code"] == "outside-workspace"
    assert (folder / "secret.txt").read_text() == "private"


async def test_each_tool_needs_its_right_and_a_grant_in_force(use, folder):
    read_only = WorkspaceGrant(id="w1", bot="ada", folder=folder)
    assert [tool.tool_name for tool in workspace_tools(read_only)] == ["list_files", "read_file", "search_files"]
    assert workspace_tools(None) == ()
    assert not CALLS.keys() & TOOLS.keys()
    assert (await use("write_file", "", path="a", text=""))["code"] == "not-granted"
    assert (await use("run_shell", "write", command="true"))["code"] == "not-granted"
    assert (await call_workspace_tool("list_files", {}, grant=None, profile=None))["code"] == "grant-revoked"


async def test_an_edit_keeps_the_byte_order_mark_line_ends_and_mode(use, folder):
    file = folder / "run.bat"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    file.chmod(0o750)
    assert (await use("read_file", path="run.bat"))["text"] == "one\r\ntwo\r\n"
    await use("edit_file", path="run.bat", old="one\ntwo", new="1\n2")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbf1\r\n2\r\n", 0o750)


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("read_file", {"path": "gone"}, "not-found"),
        ("search_files", {"path": "gone", "text": "a"}, "not-found"),
        ("read_file", {"path": "latin"}, "not-text"),
        ("read_file", {"path": "pipe"}, "not-text"),
        ("read_file", {"path": "huge"}, "too-large"),
        ("read_file", {"path": "."}, "file-error"),
        ("read_file", {"path": "state"}, "file-error"),
        ("write_file", {"path": "state", "text": ""}, "file-error"),
        ("write_file", {"path": "n" * 300, "text": ""}, "file-error"),
        ("read_file", {"path": "a\0b"}, "invalid-arguments"),
        ("read_file", {"path": 1}, "invalid-arguments"),
        ("edit_file", {"path": "aaa", "old": "aa", "new": ""}, "invalid-arguments"),
        ("edit_file", {"path": "aaa", "old": "b", "new": ""}, "invalid-arguments"),
    ],
)
async def test_bad_input_is_refused_and_changes_nothing(use, folder, name, arguments, code):
    (folder / "latin").write_bytes(b"caf\xe9")
    (folder / "aaa").write_text("aaa")
    os.mkfifo(folder / "pipe")
    with open(folder / "huge", "wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    assert (await use(name, **arguments))["code"] == code
    assert sorted(os.listdir(folder)) == ["aaa", "huge", "latin", "pipe", "state"]
    assert (folder / "aaa").read_text() == "aaa"


async def test_long_results_come_in_pages(use, folder):
    (folder / "long").write_text("界\n" * 9000)
    first = await use("read_file", path="long")
    rest = await use("read_file", path="long", offset=first["next_offset"])
    assert first["text"] + rest["text"] == "界\n" * 9000
    found = await use("search_files", text="界")
    assert (len(found["matches"]), found["complete"]) == (50, False)
