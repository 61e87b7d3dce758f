"""The conformance kit's agent, for `botharness worker`."""

from botharness.testing.engine_puppet import puppet

orchestrator = assignment = puppet
