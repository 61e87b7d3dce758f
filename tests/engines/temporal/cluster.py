"""A Temporal development server on loopback, and `botharness worker` processes for it."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from temporalio.client import Client

from botharness.engines.temporal import TemporalEngine

ROOT = Path(__file__).parents[3]
PATIENCE = 60

# A shard hands out new tasks 20 times a second, and this server has one shard where a cluster has hundreds.
_SETTINGS = ("frontend.enableServerVersionCheck=false", "history.transferProcessorMaxPollRPS=1000")


def isolated_environment():
    """No Temporal setting of the developer's may lead a test to another server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    return kept | {"TEMPORAL_CONFIG_FILE": os.devnull, "TEMPORAL_VERSION_CHECK_DISABLED": "1", "PYTHONPATH": str(ROOT)}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """With `database`, it remembers its workflows across `kill` and `start`."""

    def __init__(self, program, *, database=None, settings=()):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._command = [program, "server", "start-dev", "--ip", "127.0.0.1", "--port", str(self.port), "--headless"]
        self._command += ["--log-level", "never", "--disable-config-file"]
        self._command += ["--db-filename", str(database)] if database else []
        for setting in (*_SETTINGS, *settings):
            self._command += ["--dynamic-config-value", setting]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, env=isolated_environment(), text=True)
        try:
            assert any(f":{self.port}" in line for line in self._process.stdout), "Temporal did not start."
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()


class Workers:
    """Worker processes on one task queue. All are killed on leaving."""

    def __init__(self, address, task_queue, module="tests.engines.temporal.agents"):
        self._command = [sys.executable, "-m", "botharness", "worker", module]
        self._command += ["--address", address, "--task-queue", task_queue]
        self.by_pid = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.by_pid.values():
            process.kill()
            process.wait()

    def start(self, *options, count=1):
        for _ in range(count):
            process = subprocess.Popen([*self._command, *options], cwd=ROOT, env=isolated_environment())
            self.by_pid[process.pid] = process
        return process


def engine_at(address, **options):
    """A new engine with a client of its own, made without awaiting, as the conformance kit needs."""
    with ThreadPoolExecutor(1) as thread:
        return TemporalEngine(thread.submit(asyncio.run, Client.connect(address)).result(), **options)


async def eventually(is_so):
    """Wait for what only another process can tell, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (found := await is_so()):
        assert time.monotonic() < deadline, "It never came about."
        await asyncio.sleep(0.05)
    return found
