"""Redraws pictures from brain responses."""
