"""`botharness demo`: a small application of the public API, in which a bot surveys folders."""
