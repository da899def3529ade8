"""Lightning. Only a program that uses LightningCLI takes settings from outside."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework, as_flag, runs

_FITS = runs(r"\sfit[\s\\]+(--|-c\b)|\s(--config|-c)[ =]\S+\s+fit\b")

LIGHTNING = Framework(
    "Lightning",
    lambda view: _FITS(view) or any(name.startswith("trainer.") for name in view.flags),
    as_flag,
)
