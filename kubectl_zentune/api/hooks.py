"""Checks a user's `job_converter` and `value_extractor`, and fits them to the study loop."""

import contextlib
import functools
import inspect
import json
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna

from kubectl_zentune.api.job import PyTorchJob
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.workloads.kinds import workload_for
from kubectl_zentune.workloads.pytorchjob import MASTER, WORKER, replica_specs

Hook = Callable[..., Any]
Warn = Callable[[str], None]

# For a script's studies: its job may not run at all until the converter has had its say.
SEARCH_ONLY: dict[str, Any] = {"baseline": False, "confirm": 0, "early_stop": False}

_PACKAGE = str(Path(__file__).parents[1])


def load_hooks(path: Path, warn: Warn) -> Hooks:
    if not path.is_file():
        raise InputError(f"There is no hooks file {path}.", "Name it with --hooks FILE.py.")
    sys.path.insert(0, str(path.resolve().parent))  # for modules beside it, as when Python runs a script
    try:
        names = runpy.run_path(str(path), run_name="zentune_hooks")
    except (Exception, SystemExit) as error:
        raise InputError(f"Loading {path} raised {_describe(error)}", "Correct that file.") from error
    converter, extractor = names.get("job_converter"), names.get("value_extractor")
    if converter is None and extractor is None:
        raise InputError(
            f"{path} defines no hook.",
            "Define job_converter(trial, job), value_extractor(log_path), or both.",
        )
    return adapt_hooks(converter, extractor, warn, str(path.resolve()))


def adapt_hooks(converter: Hook | None, extractor: Hook | None, warn: Warn, file: str | None = None) -> Hooks:
    if converter is not None and not _takes(converter, 2):
        raise InputError("job_converter has the wrong signature.", "Define it as job_converter(trial, job).")
    if extractor is not None and not (_takes(extractor, 1) or _takes(extractor, 2)):
        raise InputError(
            "value_extractor has the wrong signature.",
            "Define it as value_extractor(log_path) or value_extractor(log_path, job).",
        )
    return Hooks(
        convert=functools.partial(_convert, converter, functools.cache(warn)) if converter else None,
        extract=functools.partial(_extract, extractor) if extractor else None,
        file=file,
    )


def _takes(hook: Hook, count: int) -> bool:
    try:
        inspect.signature(hook).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def _describe(error: BaseException) -> str:
    """The exception, and the user's own line that led to it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_PACKAGE, "<", "kubectl_zentune"))
        and "site-packages" not in frame.filename
    ]
    where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def _convert(converter: Hook, warn_once: Warn, trial: optuna.Trial, manifest: Manifest) -> Manifest:
    if manifest.get("kind") != "PyTorchJob":
        raise HookError(
            f"job_converter edits a PyTorchJob, and this is a {manifest.get('kind')}.",
            "Name knobs with --env, --flag or --set instead. A value_extractor works with any kind.",
        )
    before = PyTorchJob(manifest)
    try:
        after = converter(trial, PyTorchJob(manifest))
    except optuna.TrialPruned:
        raise
    except (Exception, SystemExit) as error:
        raise HookError(f"job_converter raised {_describe(error)}", "Correct the hook.") from error
    if not isinstance(after, PyTorchJob):
        raise HookError(f"job_converter returned {type(after).__name__}.", "End it with 'return job'.")

    def changed(role: str) -> bool:
        readers = (PyTorchJob.get_env_list, PyTorchJob.get_command)
        return any(read(before, role) != read(after, role) for read in readers)

    if MASTER in replica_specs(before) and changed(WORKER) and not changed(MASTER):
        warn_once(
            "job_converter changed the Worker but not the Master, so they now differ. "
            "Call its setters again with replica_type='Master'."
        )
    try:
        plain: Manifest = json.loads(json.dumps(after.to_dict(), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise HookError(f"job_converter's job is not plain data: {error}.", "Use str() or int().") from error
    _warn_of_overrides(before, PyTorchJob(plain), warn_once)
    return plain


def _warn_of_overrides(before: PyTorchJob, after: PyTorchJob, warn_once: Warn) -> None:
    """`set_env` writes the container's variable alone, which a script's own `export` hides."""
    for role in replica_specs(after):
        alone = after.to_dict()
        entries = replica_specs(alone)
        for other in entries.keys() - {role}:
            del entries[other]
        for name, value in after.get_env_list(role).items() - before.get_env_list(role).items():
            with contextlib.suppress(InputError):  # a job that cannot be read is refused later
                seen = workload_for(alone).program_view().env.get(name)
                if seen not in (None, value) and "$" not in value:
                    warn_once(
                        f"job_converter sets {name}, but the {role}'s command sets it to '{seen}', so it has "
                        f"no effect. Edit the command with set_command, or tune it with --env {name}=SPACE."
                    )


def _extract(extractor: Hook, log: Path, manifest: Manifest) -> float | None:
    job = PyTorchJob(manifest) if manifest.get("kind") == "PyTorchJob" else manifest
    try:
        value = extractor(str(log), job) if _takes(extractor, 2) else extractor(str(log))
    except (Exception, SystemExit) as error:
        raise HookError(f"value_extractor raised {_describe(error)}") from error
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError):
        raise HookError(f"value_extractor returned {value!r:.60}, which is not a number.") from None
