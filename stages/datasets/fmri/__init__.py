"""Readers of responses that come paired with pictures: the three layouts of NSD, and plain arrays."""
