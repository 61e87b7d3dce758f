"""The conformance kit: the tests that every provider must pass.

    class TestMyProvider(ProviderConformance):
        @pytest.fixture
        async def service(self):
            async with MyFakeService() as fake:
                yield fake

The kit fakes the Host, and your `Service` fakes the far side. Add `RevisionConformance`,
`AttachmentConformance` and `IngressConformance` as bases for what else the provider does.
"""

from ..errors import needs_extra

with needs_extra("testing"):
    import pytest

# pytest explains a failed `assert` only in modules that it was told of before their import.
pytest.register_assert_rewrite(f"{__package__}.provider_cases")

from .provider_cases import (  # noqa: E402
    AttachmentConformance,
    IngressConformance,
    ProviderConformance,
    RevisionConformance,
)
from .provider_fakes import (  # noqa: E402
    AttachmentService,
    Fault,
    IngressService,
    Posted,
    RecordingHost,
    Service,
    sample_message,
    sample_outgoing,
)

__all__ = [
    "AttachmentConformance",
    "AttachmentService",
    "Fault",
    "IngressConformance",
    "IngressService",
    "Posted",
    "ProviderConformance",
    "RecordingHost",
    "RevisionConformance",
    "Service",
    "sample_message",
    "sample_outgoing",
]
