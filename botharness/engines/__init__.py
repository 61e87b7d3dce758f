"""The engines, which run agents' Sessions. `protocol` is the seam; the rest are adapters and what they share."""
