"""Storage: private SQLite files with shared commits, and what `botharness.db` adds to them."""
