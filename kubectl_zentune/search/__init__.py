"""Which point to try next, when to stop, and which trial to confirm."""
