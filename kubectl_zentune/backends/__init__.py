"""Backends run one trial and tell what happens to it."""
