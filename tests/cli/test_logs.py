import subprocess
import sys

PROGRAM = r"""
import logging
from botharness.cli.logs import log_to_stderr

log_to_stderr(verbose="botharness")
logging.error("A turn raised", exc_info=ValueError("\x1b[2J"))
"""


def test_the_log_spells_out_controls_in_an_exception():
    said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    assert r"\x1b[2J" in said
    assert "\x1b" not in said
