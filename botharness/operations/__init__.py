"""Seeing and operating a profile: what the commands and the inspector are made of.

Reads work on a snapshot, beside a Host or without one. There is no SQL here: each module
answers for its own tables. A state changes only through a Host.
"""
