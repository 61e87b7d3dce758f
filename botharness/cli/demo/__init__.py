"""The `botharness demo` application, in which a bot surveys folders. It uses the public API alone."""
