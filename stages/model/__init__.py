"""The method as plain modules and functions. No files, no printing."""
