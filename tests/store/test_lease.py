import asyncio
import subprocess
import sys
from contextlib import closing

import pytest

from botharness.profile import Reader

from ..host.killing import open_host
from ..team import refused

HOLDER = """
import asyncio, sys
from botharness import Host, LocalEngine

async def main():
    async with Host.open(sys.argv[1], engine=LocalEngine(orchestrator=print, assignment=print)) as host:
        await host.add_bot("ada")
        print("open", flush=True)
        sys.stdin.read()

asyncio.run(main())
"""


@pytest.mark.parametrize("spelling", ["same", "symlink", "relative"])
async def test_second_host_is_refused_and_the_first_goes_on(team, tmp_path, monkeypatch, spelling):
    (tmp_path / "link").symlink_to(team.folder)
    monkeypatch.chdir(tmp_path)
    folder = {"same": team.folder, "symlink": tmp_path / "link", "relative": "profile"}[spelling]

    with refused("profile-locked"):
        async with open_host(folder):
            pass

    assert await team.finished()


async def test_refused_host_in_this_process_does_not_free_the_lease_for_another(team):
    with refused("profile-locked"):
        async with open_host(team.folder):
            pass
    other = subprocess.run([sys.executable, "-c", HOLDER, team.folder], input=b"", capture_output=True, check=False)
    assert b"profile-locked" in other.stderr


async def test_lease_ends_with_its_process_on_kill_9(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"open\n"
        with refused("profile-locked"):
            async with asyncio.timeout(10), open_host(tmp_path):
                pass
        holder.kill()

    async with open_host(tmp_path) as host:
        assert await host.bots() == ["ada"]


async def test_reader_works_beside_a_writer_and_holds_it_up_in_nothing(team):
    with closing(Reader(team.folder)) as reader:
        with reader.snapshot() as kernel:
            assert kernel.bots.names() == ["ada"]
            await team.host.add_bot("bob")
            assert kernel.bots.names() == ["ada"]
        with reader.snapshot() as kernel:
            assert kernel.bots.names() == ["ada", "bob"]
