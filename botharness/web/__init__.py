"""What a Host offers over HTTP. Needs the `serve` extra."""
