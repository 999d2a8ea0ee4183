"""Fetches published data sets into the folders where the readers look for them."""
