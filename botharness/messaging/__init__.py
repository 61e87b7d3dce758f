"""Messaging: where people and bots talk, and how what they say is stored and routed."""
