"""The command line: options in, tables out. Each command imports its heavy parts only when run."""
