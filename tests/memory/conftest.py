import os
import subprocess

import pytest

from botharness.errors import Refused
from botharness.memory import Memory
from botharness.memory.git import GitProvider, create


class Human:
    """Someone who works in the folder with an editor and the real git program."""

    def __init__(self, folder):
        self.folder = folder

    def git(self, *arguments, check=True):
        identity = ["-c", "user.name=Sam", "-c", "user.email=sam@example.test", "-c", "core.quotepath=false"]
        clean = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *identity, *arguments], cwd=self.folder, env=clean, capture_output=True)
        assert not check or done.returncode == 0, done.stderr.decode()
        return (done.stdout + done.stderr).decode().rstrip()

    def save(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(data.encode() if isinstance(data, str) else data)

    def commit(self, files=(), message="Tidy up"):
        for path, data in dict(files).items():
            self.save(path, data)
        self.git("add", "-A")
        self.git("commit", "-m", message)
        return self.git("rev-parse", "HEAD")

    def sees(self, path):
        return (self.folder / path).read_bytes()

    def commit_count(self):
        return int(self.git("rev-list", "--count", "HEAD"))

    def finds_all_in_order(self):
        assert self.git("fsck", "--strict", "--no-dangling") == ""
        assert self.git("status", "--porcelain", "--ignored") == ""
        assert list(self.folder.glob(".git/**/*.lock")) == []


@pytest.fixture
async def memory(tmp_path):
    async with Memory(GitProvider(await create(tmp_path / "memory"))) as memory:
        yield memory


@pytest.fixture
def human(memory):
    return Human(memory.repository.folder)


async def refusal(call):
    with pytest.raises(Refused) as raised:
        await call
    return raised.value.code


def paths(page):
    return [item.path for item in page.items]
