"""A study as one HTML page, or as Markdown."""
