"""verl, which Hydra configures."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework, as_pair, runs

VERL = Framework("verl", runs(r"\bverl[./]trainer[./]|\bactor_rollout_ref\."), as_pair)
