"""What an annotation may do to a trial. It is judged by its effect, not by how it is written."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_zentune.capacity.amounts import Amounts, format_amount, pod_amounts, times, total
from kubectl_zentune.knobs.field_paths import FieldRules
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.jobs.manifests import all_containers
from kubectl_zentune.model.knob import Choices, IntRange, Knob, Params, Value, settings_for
from kubectl_zentune.model.process.time_limit import check_time
from kubectl_zentune.watch.rules.manifest_changes import FieldPath, Item, changes, is_covered
from kubectl_zentune.workloads.base import Workload

MOST_VARIANTS = 256
_UNBOUNDED_WITHOUT_LIMIT = ("cpu", "memory", "ephemeral-storage")
_HINT = (
    "Take it out of the annotation, or ask whoever runs `kubectl zentune watch` to list it in allow_paths."
)


def check_annotation(
    base: Workload,
    patched: Workload,
    knobs: Sequence[Knob],
    constraints: Sequence[str],
    allow_paths: Sequence[str],
    program: str | None = None,
) -> list[Workload]:
    """`patched` is `base` with the annotation's patches. Returns the jobs that stand for all it can make."""
    _check_paths(base, patched, allow_paths, "custom_patches")
    _check_totals(base, patched, allow_paths, "its custom_patches")
    _check_files(patched, knobs, allow_paths, program)
    fields = [knob for knob in knobs if KNOB_KINDS[knob.kind].changes_spec]
    dotted = [knob for knob in fields if knob.target.startswith("spec")]
    jobs = [patched]
    for point in _points(fields, [Constraint(expression) for expression in constraints]):
        check_time()
        if dotted:  # where a named field lands is the job kind's choice, and not the annotation's
            by_path = patched.with_settings(settings_for(dotted, point), program)
            _check_paths(patched, by_path, allow_paths, "target_field")
        jobs.append(patched.with_settings(settings_for(fields, point), program))
        cause = ", ".join(f"{knob.name}={knob.space.text(point[knob.name])}" for knob in fields)
        _check_totals(base, jobs[-1], allow_paths, cause)
    return jobs


def _check_files(
    job: Workload, knobs: Sequence[Knob], allow_paths: Sequence[str], program: str | None
) -> None:
    """A file that the program is given can do no more than its arguments. Any other may be a policy."""
    for knob in knobs:
        if not KNOB_KINDS[knob.kind].overrides_config:
            continue
        for location in job.locate(knob.kind, knob.target, program):
            if location.unnamed_file and location.unnamed_file not in allow_paths:
                raise InputError(
                    f"The annotation's {knob.name} would change {location.unnamed_file}. "
                    "An annotation may change only the files that the program's command names.",
                    _HINT,
                )


def _points(fields: Sequence[Knob], constraints: Sequence[Constraint]) -> Iterator[Params]:
    """Every point, or else the corners: a total only grows with each number."""
    names = {identifier(knob.name) for knob in fields}
    if math.prod(knob.space.size or math.inf for knob in fields) <= MOST_VARIANTS:
        binding = [constraint for constraint in constraints if constraint.names <= names]
        axes = [_values(knob) for knob in fields]
    else:
        binding, axes = [], [_ends(knob) for knob in fields]
    if math.prod(map(len, axes)) > MOST_VARIANTS:
        raise InputError(
            f"The annotation's fields combine in more than {MOST_VARIANTS} ways, too many to check.",
            "Tune fewer fields, or give them fewer choices.",
        )
    for values in itertools.product(*axes) if fields else ():
        point = {knob.name: value for knob, value in zip(fields, values, strict=True)}
        if all(constraint.holds(point) for constraint in binding):
            yield point


def _values(knob: Knob) -> Sequence[Value]:
    space = knob.space
    if isinstance(space, IntRange):
        return range(space.low, space.high + 1, space.step)
    return space.values if isinstance(space, Choices) else [space.low]


def _ends(knob: Knob) -> Sequence[Value]:
    space = knob.space
    if not isinstance(space, Choices):
        return list(dict.fromkeys((space.low, space.high)))
    return list(dict.fromkeys((space.values[0], space.values[-1]))) if space.ordered else space.values


def _check_paths(before: Workload, after: Workload, allow_paths: Sequence[str], key: str) -> None:
    rules = before.fields
    for path, value in changes(before.manifest, after.manifest).items():
        if is_covered(path, allow_paths):
            continue
        is_command = _in_container(path, rules) == ("command",)
        if not (_executables(before) == _executables(after) if is_command else _is_open(path, value, rules)):
            raise InputError(
                f"The annotation's {key} would change {'.'.join(path)}. "
                "An annotation may change only env, arguments and resources.",
                _HINT,
            )


def _executables(job: Workload) -> list[list[str]]:
    containers = (each for pod_set in job.pod_sets() for each in all_containers(pod_set.template["spec"]))
    return [(container.get("command") or [])[:1] for container in containers]


def _in_container(path: FieldPath, rules: FieldRules) -> FieldPath:
    """The rest of a path that leads into a container; else nothing."""
    depth = len(rules.container_path)
    if depth and path[:depth] == rules.container_path:
        return path[depth:]
    for at in range(2, len(path) - 1) if path[0] == "spec" else ():
        if path[at - 1] == "spec" and path[at] in ("containers", "initContainers"):
            return path[at + 2 :] if isinstance(path[at + 1], Item) else ()
    return ()


def _is_open(path: FieldPath, value: Any, rules: FieldRules) -> bool:
    match _in_container(path, rules):
        case ("env", _, "valueFrom", source, *_):  # a Secret or a ConfigMap would be read with our rights
            return value is None or source in ("fieldRef", "resourceFieldRef")
        case ("env",) | ("env", _, "name" | "value") | ("args",):
            return True
        case (key, *rest) if key in ("resources", rules.resources_key):
            return rest[:1] in ([], ["requests"], ["limits"])
    return rules.is_size(path)


def _totals(job: Workload, side: str) -> Amounts:
    pods = ((pod_amounts(s.template["spec"], side) | {"pods": 1}, s.replicas) for s in job.pod_sets())
    return total(times(amounts, replicas) for amounts, replicas in pods)


def _unlimited(job: Workload) -> Counter[str]:
    """How many containers may use as much as they like, by resource."""
    counts: Counter[str] = Counter()
    for pod_set in job.pod_sets():
        for container in all_containers(pod_set.template["spec"]):
            limits = pod_amounts({"containers": [container]}, "limits")
            counts.update({name: pod_set.replicas for name in _UNBOUNDED_WITHOUT_LIMIT if name not in limits})
    return counts


def _check_totals(base: Workload, job: Workload, allow_paths: Sequence[str], cause: str) -> None:
    excesses = []
    for side in ("requests", "limits"):
        had = _totals(base, side)
        for name, amount in _totals(job, side).items():
            is_first_limit = side == "limits" and name not in had  # it only restrains
            if amount > had.get(name, 0) and not is_first_limit:
                asked, own = (format_amount(name, each) for each in (amount, had.get(name, 0)))
                excesses.append((name, f"the {side} of {name} total {asked}, above the job's own {own}"))
    excesses += [(name, f"a container has no {name} limit") for name in _unlimited(job) - _unlimited(base)]
    for name, excess in excesses:
        if not _may_grow(name, list(changes(base.manifest, job.manifest)), allow_paths, base.fields):
            raise InputError(
                f"With {cause}, {excess}. An annotation may not ask for more than its job.", _HINT
            )


def _may_grow(
    resource: str, changed: Sequence[FieldPath], allow_paths: Sequence[str], rules: FieldRules
) -> bool:
    """Whether the rule allows each change that bears on this total, by its path or by its field's name."""

    def is_allowed(path: FieldPath) -> bool:
        field = "nodes" if path[-1] == rules.node_count_key else path[-1].rpartition("/")[2]
        return field in allow_paths or is_covered(path, allow_paths)

    bearing = [path for path in changed if path[-1] in (resource, rules.node_count_key)]
    return all(map(is_allowed, bearing or changed))
