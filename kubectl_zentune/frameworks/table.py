"""The table of frameworks."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework
from kubectl_zentune.frameworks.huggingface import AXOLOTL, LLAMA_FACTORY, SWIFT, TRAINER, TRL
from kubectl_zentune.frameworks.lightning import LIGHTNING
from kubectl_zentune.frameworks.megatron import MEGATRON, NEMO
from kubectl_zentune.frameworks.pytorch import HYDRA
from kubectl_zentune.frameworks.torchtitan import TORCHTITAN
from kubectl_zentune.frameworks.torchtune import TORCHTUNE
from kubectl_zentune.frameworks.verl import VERL
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.program import ProgramView

# A framework stands before those that it is built on.
FRAMEWORKS = (
    TRL, LLAMA_FACTORY, AXOLOTL, SWIFT, TORCHTUNE, TORCHTITAN, VERL, NEMO, MEGATRON, TRAINER, LIGHTNING,
    HYDRA,
)  # fmt: skip


def framework_of(view: ProgramView) -> Framework | None:
    """The framework whose parser reads the program's command."""
    return next((framework for framework in FRAMEWORKS if framework.recognises(view)), None)


def override_of(view: ProgramView, key: str, text: str) -> Setting | None:
    """The flag, switch or argument that beats a key of the program's config; None if we know of none."""
    for framework in FRAMEWORKS:
        if framework.override and framework.recognises(view):
            return framework.override(key, text)
    return None
