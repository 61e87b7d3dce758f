"""Fixtures for copies of what release 0.1.0 stored."""

import pytest

from . import doomed, kept


@pytest.fixture(scope="session")
def untouched(tmp_path_factory):
    """The archive as it is, to be read with SQL alone."""
    return kept.unpack(tmp_path_factory.mktemp("untouched"))


@pytest.fixture
def home(tmp_path):
    """A copy of the archive on which a Host may be opened."""
    return kept.move_in(tmp_path)


@pytest.fixture(scope="session")
def moments(tmp_path_factory):
    """Each moment of this release's first opening of the profile `team`."""
    return doomed.kill_at(kept.move_in(tmp_path_factory.mktemp("counted")) / "team", -1)
