"""`python -m botharness`."""

from .cli import main

main(prog_name="botharness")
