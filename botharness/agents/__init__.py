"""What runs in a turn when a model takes it: the prompts, `ModelAgent` and the Workspace tools."""
