"""The code that runs a turn on a language model: `ModelAgent`, its prompts, and the Workspace tools."""
