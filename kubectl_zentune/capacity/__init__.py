"""Whether a trial fits, and what should run next."""
