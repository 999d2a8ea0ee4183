"""The page about redrawn pictures."""
