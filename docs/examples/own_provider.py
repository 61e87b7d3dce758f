"""A provider of your own, checked by the conformance kit. Run it as a script or with pytest."""

import sys

import pytest

from botharness.errors import Refused
from botharness.providers.protocol import Capabilities, SendAccepted, SendRefused, SendUnknown
from botharness.testing.provider_kit import Fault, Posted, ProviderConformance


class Busy(Exception):
    seconds = 7


class PagerProvider:
    """Adapts a pager system's client, which has `listener` and `page`."""

    name = "pager"
    capabilities = Capabilities(proactive_send=True, threads=True, idempotency_window=600)

    def __init__(self, client):
        self._client = client

    def parts(self, text):
        return [text]

    async def start(self, host):
        # The client acknowledges when its listener returns, which is after the commit.
        self._client.listener = host.ingest

    async def close(self):
        self._client.listener = None

    async def send(self, outgoing):
        if self._client.listener is None:
            return SendRefused("The pager is not started.", temporary=True)
        try:
            return SendAccepted(await self._client.page(outgoing.key, outgoing.route, outgoing.text))
        except Busy as busy:
            return SendRefused("The pager is busy.", temporary=True, retry_after=busy.seconds)
        except PermissionError:
            return SendRefused("The bot may not page that chat.")
        except ConnectionError:
            return SendUnknown("The line dropped.")

    async def fetch(self, reference, limit):
        raise Refused("attachment-unavailable", "A pager carries no files.")


class FakePager:
    """The far side: the client that the provider uses, and the `Service` that the kit drives."""

    secrets = ()

    def __init__(self, provider=PagerProvider):
        self.provider = provider(self)
        self.listener = self.fault = None
        self.posted = []

    async def page(self, key, route, text):
        fault, self.fault = self.fault, None
        if fault is Fault.RATE_LIMIT:
            raise Busy
        if fault is Fault.REFUSE:
            raise PermissionError
        if key not in [posted.message_id for posted in self.posted]:
            self.posted.append(Posted(key, route, text))
        if fault is Fault.LOSE_ANSWER:
            raise ConnectionError
        return key

    async def deliver(self, event):
        try:
            await self.listener(event)
        except Exception:
            return False
        return True

    def fail_next(self, fault):
        self.fault = fault


class TestPager(ProviderConformance):
    @pytest.fixture
    def service(self):
        return FakePager()


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "-q", "-p", "no:cacheprovider", "-W", "ignore::pytest.PytestAssertRewriteWarning"]))
