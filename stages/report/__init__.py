"""Results as one HTML page. `page`, `drawing`, `spreadsheet` and `latex` know nothing of what it is about."""
