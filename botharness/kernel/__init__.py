"""The kernel: modules on one store. It is synchronous, and does no I/O but SQLite."""
