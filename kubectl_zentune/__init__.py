"""Makes training jobs on Kubernetes faster. The names here are the Python API; all else is private."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kubectl_zentune.model.version import __version__ as __version__

if TYPE_CHECKING:
    from kubectl_zentune.api.annotation_hooks import annotation_job_converter as annotation_job_converter
    from kubectl_zentune.api.annotation_hooks import annotation_value_extractor as annotation_value_extractor
    from kubectl_zentune.api.command_builder import CommandBuilder as CommandBuilder
    from kubectl_zentune.api.job import PyTorchJob as PyTorchJob
    from kubectl_zentune.api.rules import JobFilter as JobFilter
    from kubectl_zentune.api.rules import TuningConfig as TuningConfig
    from kubectl_zentune.api.rules import TuningRule as TuningRule
    from kubectl_zentune.api.scheduler import PyTorchJobTuningScheduler as PyTorchJobTuningScheduler
    from kubectl_zentune.api.tuner import PyTorchJobTuner as PyTorchJobTuner

# Imported on first use, so that `--help` does not wait for Optuna.
_MODULES = {
    "CommandBuilder": "command_builder",
    "JobFilter": "rules",
    "PyTorchJob": "job",
    "PyTorchJobTuner": "tuner",
    "PyTorchJobTuningScheduler": "scheduler",
    "TuningConfig": "rules",
    "TuningRule": "rules",
    "annotation_job_converter": "annotation_hooks",
    "annotation_value_extractor": "annotation_hooks",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
