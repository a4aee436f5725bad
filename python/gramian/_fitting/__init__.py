"""From rows to a fitted state, and from that to a file."""
