"""The log of a command that runs agents. An exception may quote anyone's text, so controls are spelled out."""

import logging

from ..values.text import printable


class _Printable(logging.Formatter):
    """A formatter that spells out control characters."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def log_to_stderr(*, verbose: str) -> None:
    """Log warnings and errors to stderr, and also the INFO records of the logger named `verbose`."""
    logging.getLogger(verbose).setLevel(logging.INFO)
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
