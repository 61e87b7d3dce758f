"""The conformance kit's agent, for `botharness worker`."""

from botharness.testing.engine_script import puppet

orchestrator = assignment = puppet
