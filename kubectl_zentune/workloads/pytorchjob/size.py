"""The `nodes` and `nproc` of a PyTorchJob, and all that must agree with them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from kubectl_zentune.commands.editor import PROBE
from kubectl_zentune.knobs import sizing
from kubectl_zentune.knobs.container import about
from kubectl_zentune.knobs.resources import requested
from kubectl_zentune.knobs.sizing import Size, as_count, count_text
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobLocation
from kubectl_zentune.model.manifests import copied, dig, overwrite
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.units import QUANTITY
from kubectl_zentune.workloads.pytorchjob.spec import (
    MASTER,
    WORKER,
    Role,
    editor_for,
    is_elastic,
    node_count,
    roles_of,
    spec_nproc,
)


class Sizer:
    """Reads and changes the size of one job. Its methods return new manifests."""

    def __init__(self, manifest: Manifest, references: Sequence[Manifest], program: str | None) -> None:
        self._manifest, self._references, self._program = manifest, references, program
        self._nodes = node_count(manifest)
        self._editors = {
            role.name: editor_for(manifest, role, references, program) for role in roles_of(manifest)
        }
        self._written = {
            name: sizing.written_nproc(each, self._nodes) for name, each in self._editors.items()
        }

    def nproc(self) -> int | None:
        counts = {self._nproc_of(name) for name in self._editors}
        return counts.pop() if len(counts) == 1 else None

    def locate_nodes(self) -> list[KnobLocation]:
        where = f"the replicas of {' and '.join(self._editors)}, with the counts that depend on them"
        return [KnobLocation(where, count_text(self._nodes))]

    def locate_nproc(self) -> list[KnobLocation]:
        self.with_nproc(PROBE)
        return [
            KnobLocation(
                f"{name}: {written.where if written else 'spec.nprocPerNode'}",
                count_text(self._nproc_of(name)),
            )
            for name, written in self._written.items()
        ]

    def with_nodes(self, text: str) -> Manifest:
        count = sizing.checked_count("nodes", text)
        edited: Manifest = copied(self._manifest)
        if count == self._nodes:
            return edited
        roles, entries = roles_of(edited), edited["spec"]["pytorchReplicaSpecs"]
        workers = count - (roles[0].name == MASTER)
        if not workers and is_elastic(edited):
            raise InputError(
                "An elastic job with a Master needs at least 2 nodes.", "Start the range of nodes at 2."
            )
        if roles[-1].name == MASTER:
            entries[WORKER] = copied(roles[0].spec) | {"replicas": workers}
        elif workers:
            roles[-1].spec["replicas"] = workers
        else:
            del entries[roles[-1].key]  # the operator refuses zero workers
        elastic = dig(edited, "spec", "elasticPolicy") or {}
        elastic |= dict.fromkeys(elastic.keys() & {"minReplicas", "maxReplicas"}, count)
        gang = dig(edited, "spec", "runPolicy", "schedulingPolicy") or {}
        if "minAvailable" in gang:
            gang["minAvailable"] = count
        return self._with_commands(edited, count, None)

    def with_nproc(self, text: str) -> Manifest:
        is_automatic = text in sizing.AUTOMATIC
        count = None if is_automatic else sizing.checked_count("nproc", text)
        edited: Manifest = copied(self._manifest)
        is_in_spec = spec_nproc(edited) is not None
        for name, editor in self._editors.items():
            if self._written[name] and is_automatic:
                raise InputError(
                    f"nproc cannot be '{text}' where the command counts processes.", "Give a number."
                )
            if not (self._written[name] or is_in_spec or sizing.follows_operator(editor)):
                with about(name):
                    raise sizing.no_launcher_error()
        elastic = dig(edited, "spec", "elasticPolicy") or {}
        if count and elastic.get("nProcPerNode"):
            elastic["nProcPerNode"] = count
        elif is_in_spec or not all(written and written.count for written in self._written.values()):
            elastic.pop("nProcPerNode", None)
            edited["spec"]["nprocPerNode"] = text
        return self._with_commands(edited, self._nodes, count)

    def _nproc_of(self, name: str) -> int | None:
        written = self._written.get(name, self._written.get(MASTER))
        return written.count if written else as_count(spec_nproc(self._manifest))

    def _with_commands(self, edited: Manifest, nodes: int | None, nproc: int | None) -> Manifest:
        for role in roles_of(edited):
            old = Size(self._nodes, self._nproc_of(role.name))
            with about(role.name):
                editor = editor_for(edited, role, self._references, self._program)
                overwrite(
                    role.container, sizing.resized(editor, old, Size(nodes, nproc or old.nproc)).container
                )
        return edited


def scale_gang_resources(old: Manifest, new: Manifest) -> None:
    """Changes `new`: its `minResources` grow or shrink as its pods' requests did."""
    amounts = dig(new, "spec", "runPolicy", "schedulingPolicy", "minResources") or {}
    for key, amount in amounts.items():
        before, after = _total(roles_of(old), key), _total(roles_of(new), key)
        ratio = after / before if before else Fraction(node_count(new) or 1, node_count(old) or 1)
        is_untouched = amount == dig(old, "spec", "runPolicy", "schedulingPolicy", "minResources", key)
        if ratio != 1 and is_untouched and (parts := QUANTITY.fullmatch(str(amount))):
            scaled = math.ceil(Fraction(parts[1]) * ratio)
            amounts[key] = scaled if isinstance(amount, int) else f"{scaled}{parts[2]}"


def _total(roles: Sequence[Role], key: str) -> Fraction:
    amounts = (
        requested(each.get("resources"), key) * (role.replicas or 0)
        for role in roles
        for each in role.pod["containers"]
    )
    return sum(amounts, Fraction(0))
