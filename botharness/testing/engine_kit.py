"""The conformance kit: the tests that every engine must pass, and the scripted agent that they use.

    class TestMyEngine(EngineConformance):
        @pytest.fixture
        def make_engine(self):
            return functools.partial(MyEngine, agent=puppet)

The kit stands in for the Host. It learns what the agent saw, and tells it what to do, through one tool call,
so the agent may be a function, a model or a remote worker, and no test waits on a timer.
"""

from ..errors import needs_extra

with needs_extra("testing"):
    import pytest

# pytest explains a failed `assert` only in modules that it was told of before their import.
pytest.register_assert_rewrite(f"{__package__}.engine_cases", f"{__package__}.engine_fake_host")

from .engine_cases import EngineConformance  # noqa: E402
from .engine_crash import Moment, crash  # noqa: E402
from .engine_fake_host import Stage  # noqa: E402
from .engine_script import LAST_WORDS, Cue, marks_in, puppet  # noqa: E402

__all__ = ["LAST_WORDS", "Cue", "EngineConformance", "Moment", "Stage", "crash", "marks_in", "puppet"]
