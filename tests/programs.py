"""Programs from outside Python that some tests need."""

import os
import shutil

import pytest


def require(program):
    """The program's path. Without it the test is skipped; in CI, which installs them all, it fails.

    It works in a test, in a fixture and at the top of a test module.
    """
    if path := shutil.which(program):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"`{program}` is not on PATH. Have .ci/run install it.", pytrace=False)
    pytest.skip(f"needs `{program}`, which is not on PATH", allow_module_level=True)
