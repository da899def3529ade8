"""torchtitan, with a TOML config or a config function."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework, as_flag_or_negation, runs

TORCHTITAN = Framework("torchtitan", runs(r"\btorchtitan[./]train\b"), as_flag_or_negation)
