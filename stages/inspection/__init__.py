"""Says what a folder or file holds, from headers and tables alone."""
