"""Jobs and baselines for the presets, and the points of what they pick."""

import itertools

from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.model.expressions import Constraint
from kubectl_zentune.model.profile import Inspection, Loader, Option, Profile
from kubectl_zentune.planning.presets.offers import Baseline
from kubectl_zentune.planning.presets.picking import pick_knobs
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob


def job(script, *, cpu=None, gpus=None, more=None, files=None, **fields):
    """`files` are written by heredocs, by path."""
    limits = {"cpu": cpu, "nvidia.com/gpu": gpus, **(more or {})}
    resources = {"limits": {name: amount for name, amount in limits.items() if amount}}
    for path, text in (files or {}).items():
        script = f"cat > {path} <<'END'\n{text}\nEND\n{script}"
    return workload_for(pytorchjob(script, resources=resources, **fields))


def baseline(*, wait=0.0, workers=0, options=None, loader=None, profile=None, log="", **seen):
    """`options` are by flag: `{"--workers": 0}`. A Boolean stands for a switch."""
    options = {
        flag[2:].replace("-", "_"): Option(value, flag, isinstance(value, bool))
        for flag, value in (options or {}).items()
    }
    loader = Loader(**{"arguments": {"num_workers": workers}, "file": "/t.py", "line": 7} | (loader or {}))
    figures = dict.fromkeys(Profile.__annotations__) | {"input_wait": wait, "findings": []}
    figures["bottleneck"] = "input" if wait >= 0.1 else "compute"
    inspection = Inspection(options=options, loader=loader, torch="2.13", **seen)
    return Baseline(inspection, Profile(**figures | (profile or {})), log)


def picked(workload, *allow, after=None):
    """Each knob's values, by its name."""
    knobs = pick_knobs(workload, None, allow, after).knobs
    return {knob.name: ",".join(knob.space.texts) for knob in knobs}


def options(workload, *allow, after=None):
    return [format_knob(knob) for knob in pick_knobs(workload, None, allow, after).knobs]


def points(chosen):
    """Every point that the constraints allow."""
    constraints = [Constraint(text) for text in chosen.constraints]
    names = [knob.name for knob in chosen.knobs]
    for values in itertools.product(*(knob.space.values for knob in chosen.knobs)):
        point = dict(zip(names, values, strict=True))
        if all(constraint.holds(point) for constraint in constraints):
            yield point


def combinations(workload, names, *allow, after=None):
    chosen = pick_knobs(workload, None, allow, after)
    return {tuple(point[name] for name in names.split()) for point in points(chosen)}
