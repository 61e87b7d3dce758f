import subprocess
import sys

import pytest

from .cluster import ROOT, Workers, free_port, isolated_environment

EXAMPLES = ROOT / "docs/examples"
AGENTS = EXAMPLES / "temporal_agents.py"


def python(*arguments, folder, **variables):
    environment = isolated_environment() | variables
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def test_example_runs_on_a_worker(server, tmp_path):
    with Workers(server.address, "primes", AGENTS) as workers:
        workers.start()
        host = python(EXAMPLES / "temporal_host.py", server.address, folder=tmp_path)
    assert host.stdout == "There are 168 primes below 1,000.\nThere are 9,592 primes below 100,000.\n"
    assert host.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["nowhere"], "nowhere cannot be imported: No module named 'nowhere'"),
        (["half.py"], "half.py has no `assignment`"),
        (["half:orchestrator"], "neither a module's name nor a .py file"),
        (["elsewhere/json.py"], "There is no file"),
        ([AGENTS, "--namespace", "unheard-of"], "unheard-of"),
        ([AGENTS, "--address", "{closed}"], "cannot be reached at {closed}"),
    ],
    ids=["module", "agent", "colon", "file", "namespace", "address"],
)
def test_worker_that_cannot_start_says_why(server, tmp_path, arguments, naming):
    (tmp_path / "half.py").write_text("async def orchestrator(turn): ...\n")
    closed = f"127.0.0.1:{free_port()}"
    command = ["-m", "botharness", "worker", "--task-queue", "q", *(str(a).format(closed=closed) for a in arguments)]
    worker = python(*command, folder=tmp_path, TEMPORAL_ADDRESS=server.address)
    assert worker.returncode == 1
    assert naming.format(closed=closed) in worker.stderr and "Traceback" not in worker.stderr
