"""The table of frameworks."""

from typing import Literal

from kubectl_zentune.frameworks import huggingface, megatron, pytorch
from kubectl_zentune.frameworks.accelerate import ACCELERATE
from kubectl_zentune.frameworks.base import Framework
from kubectl_zentune.frameworks.deepspeed import DEEPSPEED
from kubectl_zentune.frameworks.lightning import LIGHTNING
from kubectl_zentune.frameworks.torchtitan import TORCHTITAN
from kubectl_zentune.frameworks.torchtune import TORCHTUNE
from kubectl_zentune.frameworks.verl import VERL
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.profile import Inspection

# A program uses the first that recognises it, so a framework stands before those that it is built on.
FRAMEWORKS = (
    huggingface.TRL,
    huggingface.LLAMA_FACTORY,
    huggingface.LLAMA_FACTORY_FLAGS,
    huggingface.AXOLOTL,
    huggingface.AXOLOTL_MODULE,
    huggingface.SWIFT,
    TORCHTUNE,
    TORCHTITAN,
    VERL,
    megatron.NEMO,
    megatron.MEGATRON,
    megatron.MEGATRON_WRAPPER,
    huggingface.TRAINER_EXAMPLE,
    huggingface.TRAINER,
    LIGHTNING,
    pytorch.HYDRA,
    pytorch.PYTORCH,
)
# These have settings beside any program's own.
_COMPANIONS = (DEEPSPEED, ACCELERATE, pytorch.VARIABLES)
ALL_FRAMEWORKS = (*FRAMEWORKS, *_COMPANIONS)


def framework_of(view: ProgramView, inspection: Inspection | None = None) -> Framework:
    """The framework whose settings the program has."""
    seen = inspection.framework if inspection else None
    return next(each for each in FRAMEWORKS if each.recognises(view) or (seen and each.probe_name == seen))


def frameworks_of(view: ProgramView, inspection: Inspection | None = None) -> list[Framework]:
    return [framework_of(view, inspection), *(each for each in _COMPANIONS if each.recognises(view))]


def override_of(view: ProgramView, key: str, text: str) -> Setting | None:
    """The flag, switch or argument that beats a key of the program's config; None if we know of none."""
    for framework in FRAMEWORKS:
        if framework.override and framework.recognises(view):
            place = framework.override(key, text)
            return Setting(place.kind, place.name, place.text or "")
    return None


def role_of_path(key: str) -> Literal["input", "output"] | None:
    """What a framework does at the path that this key of its config holds, if its description says."""
    return next((each.paths[key] for each in FRAMEWORKS if key in each.paths), None)
