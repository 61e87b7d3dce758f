"""Engines run agent Sessions. `protocol` is the seam; the rest are adapters and what they share."""
