"""The code that runs a turn on a language model: `ModelAgent` and the Workspace tools."""
