"""How like the seen pictures a set of redrawn ones is, by the eight metrics of the field."""
