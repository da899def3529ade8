"""torchtune, whose recipes take a YAML config."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework, as_pair, runs

TORCHTUNE = Framework("torchtune", runs(r"\btune +run\b"), as_pair)
