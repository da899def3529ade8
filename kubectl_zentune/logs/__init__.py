"""Log lines to numbers and to causes of failure."""
