import pytest

from botharness.providers.feishu import FeishuProvider
from botharness.testing.provider_kit import RecordingHost
from botharness.values.clock import SystemClock

from .feishu_mock import FeishuMock


class ShiftedClock(SystemClock):
    """Real timers, as the sockets are real, but a date that a test can move."""

    shift = 0

    def now(self):
        return super().now() + self.shift


@pytest.fixture
def host():
    return RecordingHost(clock=ShiftedClock())


@pytest.fixture
async def feishu():
    async with FeishuMock() as mock:
        yield mock


@pytest.fixture
async def start_feishu(feishu, host):
    feishu.now = host.clock.now
    started = []

    async def start(ingress="webhook", **options):
        started.append(FeishuProvider(**feishu.options(ingress) | options))
        await started[-1].start(host)
        return started[-1]

    yield start
    for provider in started:
        await provider.close()
