"""ZenithTune's Python names, as a thin face over the study loop."""
