"""A trained decoder to ranks and scores."""
