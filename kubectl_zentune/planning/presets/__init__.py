"""Picks knobs for a job that names none."""
