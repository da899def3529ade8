"""Plain PyTorch programs, with or without Hydra."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework, as_pair, runs

_USES_HYDRA = runs(r"\s(--config-(name|path|dir)|-c[npd])[ =]|\s(\+\+?[\w./]+|hydra\.[\w.]+)=")

HYDRA = Framework("Hydra", lambda view: _USES_HYDRA(view) or any("." in name for name in view.args), as_pair)
