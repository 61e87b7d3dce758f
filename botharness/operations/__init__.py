"""Seeing and operating a profile: what the commands and the inspector are made of.

Reads work on a snapshot, beside a Host or without one. They are the one place, with the stored
invariants, whose SQL looks across the deep modules' tables. A state changes only through a Host.
"""
