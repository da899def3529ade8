"""The one tuning schema, and the presets that fill it in."""
