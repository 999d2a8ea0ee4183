"""Pairs brain responses with the pictures that evoked them, in one form whatever the source."""
