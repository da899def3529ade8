"""One class for each job kind. Nothing here does I/O."""
