"""Plain values that every layer shares: ids, items, text, pages, JSON, paths and the clock."""
