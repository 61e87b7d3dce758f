"""The examples of the messaging, serve and Memory pages say what the pages say they do."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
OUTPUTS = {
    "channels.py": [
        "sam: Plant tulips",
        "ada: Noted: Plant roses",
        "ada: Changed to: Plant tulips",
        "bob: Frost tonight",
        "ada: Noted: Frost tonight",
    ],
    "mounted_ingress.py": ["ada heard: Paint the shed"],
    "memory_in_a_host.py": ["You are Ada. Notes so far: 1", "You are Countess Ada. Notes so far: 2"],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_prints_what_happened(name, tmp_path):
    ran = subprocess.run([sys.executable, EXAMPLES / name], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ran.stdout.splitlines(), ran.stderr) == (OUTPUTS[name], "")
