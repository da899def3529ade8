"""Run trials as processes on this machine."""
