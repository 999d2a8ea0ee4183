"""Simulated THINGS-EEG2 data. It shares nothing with the decoder or its image network."""
