"""The pytest plugin. Every pytest run beside this package loads it, so it imports nothing until it is used.

For that reason it installs a second time as the top-level module `pytest_botharness`, and its imports are absolute.
"""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from botharness.testing.harness import Harness

try:
    import pytest_asyncio
except ModuleNotFoundError:

    @pytest.fixture(name="harness")
    def harness_without_its_extra() -> None:
        """A real Host on a virtual clock. It needs botharness's `testing` extra."""
        from botharness.errors import needs_extra

        with needs_extra("testing"):
            import pytest_asyncio  # noqa: F401

else:

    @pytest_asyncio.fixture
    async def harness(tmp_path: Path) -> "AsyncIterator[Harness]":
        """A real Host on a virtual clock, with injected crashes. Begin with `await harness.open(...)`."""
        from botharness.testing.harness import Harness

        async with Harness(tmp_path / "profile") as harness:
            yield harness
