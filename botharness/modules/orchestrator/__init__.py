"""The Bot Runtime: each PersonaBot's Orchestrator, its turns, and the tools that it calls in them."""
