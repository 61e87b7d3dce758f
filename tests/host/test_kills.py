import asyncio

import pytest

from .killing import finish, kill_repeatedly


@pytest.mark.parametrize("seed", [1, 2])
def test_every_acknowledged_dm_has_one_assignment_and_one_reply_after_kills(tmp_path, seed):
    acknowledged = [dm for life in kill_repeatedly(tmp_path, 6, seed) for dm in life]

    tally = asyncio.run(finish(tmp_path, acknowledged))

    assert len(acknowledged) > 30 and tally.is_perfect(acknowledged), tally
