"""Lightning. Its data module and its model have keys of their own, which go by plain PyTorch's names."""

from kubectl_zentune.frameworks.base import Framework, as_flag, runs
from kubectl_zentune.frameworks.pytorch import PROGRAM_SETTINGS
from kubectl_zentune.frameworks.settings.ladder import Ladder, has_tensor_cores

_FITS = runs(r"\sfit[\s\\]+(--|-c\b)|\s(--config|-c)[ =]\S+\s+fit\b")  # LightningCLI's subcommand
_TRAINER = r"(fit\.)?trainer\."

LIGHTNING = Framework(
    "Lightning",
    lambda view: _FITS(view) or any(name.startswith("trainer.") for name in view.flags),
    as_flag,
    (
        *PROGRAM_SETTINGS,
        Ladder("precision", _TRAINER + "precision", ("32-true", "bf16-mixed"), when=has_tensor_cores),
        Ladder("precision", _TRAINER + "precision", ("32", "bf16-mixed"), when=has_tensor_cores),
        Ladder("offload", _TRAINER + "strategy", ("deepspeed_stage_3_offload", "deepspeed_stage_3")),
        Ladder("offload", _TRAINER + "strategy", ("deepspeed_stage_2_offload", "deepspeed_stage_2")),
        Ladder("offload", _TRAINER + "strategy", ("fsdp_cpu_offload", "fsdp")),
        Ladder("sharding", _TRAINER + "strategy", ("deepspeed_stage_3", "deepspeed_stage_2")),
    ),
)
