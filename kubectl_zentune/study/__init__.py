"""The study loop, with its search, measurement, verdict and storage."""
