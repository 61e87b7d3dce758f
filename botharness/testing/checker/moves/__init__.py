"""All that can happen, by area. Each class adds its moves to the `World`."""
