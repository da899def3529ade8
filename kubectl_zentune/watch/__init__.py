"""Rules, queue and scheduler: tunes every job that matches a rule."""
