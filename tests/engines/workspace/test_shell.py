import asyncio
import fcntl
import os

import pytest

from tests.programs import require

require("bwrap")


async def test_a_command_runs_in_the_workspace(use, folder):
    result = await use("run_shell", command="echo 界 > made; cat made; echo oops >&2; exit 3")
    assert result == {"ok": True, "exit_code": 3, "timed_out": False, "output": "界\noops\n"}
    assert (folder / "made").read_text() == "界\n"


async def test_the_sandbox_hides_the_profile_the_home_folder_and_credentials(use, folder, monkeypatch):
    (folder / "home").mkdir()
    (folder / "home/key").write_text("private")
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    command = "cat ../secret.txt home/key state/profile/botharness.db /proc/*/environ; env"
    output = (await use("run_shell", command=command))["output"]
    assert "private" not in output
    assert output.count("No such file") == 3


async def test_the_profile_cannot_be_moved_from_under_its_mask(use, folder):
    await use("run_shell", command="mv state moved; rm -rf state")
    assert (folder / "state/profile/botharness.db").read_text() == "private"


async def test_a_shell_without_the_write_right_changes_nothing(use, folder):
    assert "Read-only" in (await use("run_shell", "shell", command="touch made state/made"))["output"]
    assert not list(folder.rglob("made"))


@pytest.mark.parametrize(("rights", "reached"), [("shell", False), ("shell network", True)])
async def test_there_is_no_network_unless_granted(use, rights, reached):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        result = await use("run_shell", rights, command=f": </dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}")
    assert (result["exit_code"] == 0) is reached


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho 'bwrap: No permissions to create new namespace'; exit 1"])
async def test_with_no_sandbox_only_an_unconfined_shell_runs(use, tmp_path, monkeypatch, bwrap):
    if bwrap:
        (tmp_path / "bwrap").write_text(bwrap)
        (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    refusal = await use("run_shell", command="echo ran")
    assert refusal["code"] == "no-sandbox"
    assert ("No permissions" if bwrap else "not installed") in refusal["message"]
    assert (await use("run_shell", "unconfined_shell", command="echo ran $OPENAI_API_KEY"))["output"] == "ran\n"


async def test_the_home_folder_itself_gets_no_shell(use, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    assert (await use("run_shell", command="ls"))["code"] == "no-sandbox"


async def test_output_keeps_both_ends(use):
    output = (await use("run_shell", command="echo first; head -c 5000000 /dev/zero; echo last"))["output"]
    assert output.startswith("first") and output.endswith("last\n") and "bytes left out" in output
    assert len(output) < 17_000


async def test_a_slow_command_is_killed_and_its_output_kept(use):
    result = await use("run_shell", command="echo begun; sleep 60", timeout=1)
    assert result == {"ok": True, "exit_code": None, "timed_out": True, "output": "begun\n"}


@pytest.mark.parametrize("rights", ["write shell", "unconfined_shell"])
async def test_cancelling_a_call_leaves_no_process(use, folder, rights):
    os.mkfifo(folder / "begun")
    running = asyncio.create_task(use("run_shell", rights, command="flock lock sh -c ': >begun; sleep 600' & wait"))
    await asyncio.to_thread((folder / "begun").read_text)
    running.cancel()
    await asyncio.wait([running])
    with open(folder / "lock") as lock:
        await asyncio.wait_for(asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX), 20)
    assert running.cancelled()
