"""Fixtures for every test: the shipped `harness`, and a `team` of puppets on it."""

import pytest

pytest.register_assert_rewrite(
    "tests.team", "tests.forgetting.traces", "tests.generation_1.kept", "tests.generation_1.doomed", "tests.scopes.nosy"
)

from botharness.testing.fixtures import harness  # noqa: E402, F401

from .team import Team  # noqa: E402


@pytest.fixture
async def team(harness):  # noqa: F811
    return await Team(harness).open()


@pytest.fixture(autouse=True)
def _any_terminal(monkeypatch):
    """Commands wrap their output to COLUMNS, which some shells export."""
    monkeypatch.delenv("COLUMNS", raising=False)
