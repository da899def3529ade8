"""What a job's training pods need, and what a pod takes up."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from kubectl_zentune.capacity.amounts import Amounts, pod_amounts, times, total
from kubectl_zentune.capacity.selectors import Requirement, Requirements, Toleration, equalities, expressions
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest, PodSet

NODE_NAME = "metadata.name"  # the one field that a node selector term may name
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_KEPT = ("resources", "overhead", "activeDeadlineSeconds", "priorityClassName")


@dataclass(frozen=True, slots=True)
class Footprint:
    """One pod, as nodes, quotas and other pods see it."""

    namespace: str
    labels: Mapping[str, str]
    requests: Amounts  # with one of `pods`
    limits: Amounts
    priority_class: str = ""
    has_deadline: bool = False

    @classmethod
    def of(cls, pod: Manifest, namespace: str, defaults: Manifest | None = None) -> Footprint:
        spec, status = pod.get("spec") or {}, pod.get("status")
        labels = dig(pod, "metadata", "labels") or {}
        return cls(
            sys.intern(namespace),
            {sys.intern(key): sys.intern(str(value)) for key, value in labels.items()},
            pod_amounts(spec, "requests", defaults, status) | {"pods": 1},
            pod_amounts(spec, "limits", defaults, status),
            str(spec.get("priorityClassName") or ""),
            spec.get("activeDeadlineSeconds") is not None,
        )

    def key(self) -> Hashable:
        mappings = (self.labels, self.requests, self.limits)
        return self.namespace, self.priority_class, self.has_deadline, *(tuple(m.items()) for m in mappings)


class Placement(NamedTuple):
    """Like pods on one node."""

    node: str | None  # None where no node is chosen, or nodes cannot be seen
    pod: Footprint
    pods: int = 1


class NodeRules(NamedTuple):
    selector: Requirements = ()
    terms: tuple[Requirements, ...] | None = None  # one of them must hold
    tolerations: tuple[Toleration, ...] = ()


class PodTerm(NamedTuple):
    """A required pod affinity, or with `repels` an anti-affinity."""

    repels: bool
    topology: str
    selector: Requirements
    namespaces: tuple[str, ...] | None  # None is all

    def matches(self, pod: Footprint) -> bool:
        is_in_reach = self.namespaces is None or pod.namespace in self.namespaces
        return is_in_reach and all(each.admits(pod.labels.get(each.key)) for each in self.selector)


@dataclass(frozen=True, slots=True)
class PodShape:
    """Pods that are alike to the scheduler."""

    pod: Footprint
    count: int
    rules: NodeRules
    terms: tuple[PodTerm, ...]
    template: Manifest = field(compare=False)  # only what a footprint is made from


@dataclass(frozen=True)
class Demand:
    """Pods that must all run at once."""

    namespace: str
    shapes: tuple[PodShape, ...]

    @classmethod
    def of(
        cls, pod_sets: Sequence[PodSet], namespace: str, labels: Mapping[str, str] | None = None
    ) -> Demand:
        """`labels` are those that the job's controller adds to its pods."""
        shapes: list[PodShape] = []
        for pod_set in pod_sets:
            if pod_set.container is None or not pod_set.replicas:
                continue  # an initializer ends before training starts
            shape = _shape(pod_set, namespace, labels or {})
            if shapes and replace(shapes[-1], count=shape.count) == shape:
                shape = replace(shape, count=shape.count + shapes.pop().count)
            shapes.append(shape)
        return cls(namespace, tuple(shapes))

    @cached_property
    def totals(self) -> Amounts:
        return total(times(shape.pod.requests, shape.count) for shape in self.shapes)

    @cached_property
    def key(self) -> Hashable:
        """Equal for demands that fit in the same cases."""
        return tuple((s.pod.key(), s.count, s.rules, s.terms) for s in self.shapes)

    def with_defaults(self, defaults: Manifest) -> Demand:
        shapes = (replace(s, pod=Footprint.of(s.template, self.namespace, defaults)) for s in self.shapes)
        return Demand(self.namespace, tuple(shapes))


def _shape(pod_set: PodSet, namespace: str, added: Mapping[str, str]) -> PodShape:
    spec = pod_set.template.get("spec") or {}
    labels = {**(dig(pod_set.template, "metadata", "labels") or {}), **added}
    terms = _pod_terms(spec, namespace, labels)
    kept = {key: spec[key] for key in _KEPT if key in spec}
    for key in ("initContainers", "containers"):
        kept[key] = [{k: c[k] for k in ("resources", "restartPolicy") if k in c} for c in spec.get(key) or []]
    template = {"metadata": {"labels": labels if terms else {}}, "spec": kept}
    return PodShape(Footprint.of(template, namespace), pod_set.replicas, _node_rules(spec), terms, template)


def _node_rules(spec: Manifest) -> NodeRules:
    selector = equalities(spec.get("nodeSelector"))
    if spec.get("nodeName"):
        selector += (Requirement(NODE_NAME, "In", (str(spec["nodeName"]),)),)
    required = dig(spec, "affinity", "nodeAffinity", _REQUIRED)
    listed = dig(required, "nodeSelectorTerms") or []
    terms = (
        expressions(term.get("matchExpressions")) + expressions(term.get("matchFields")) for term in listed
    )
    tolerations = (
        Toleration(*(str(each.get(key) or "") for key in Toleration._fields))
        for each in spec.get("tolerations") or []
    )
    return NodeRules(selector, None if required is None else tuple(filter(None, terms)), tuple(tolerations))


def _pod_terms(spec: Manifest, namespace: str, labels: Mapping[str, str]) -> tuple[PodTerm, ...]:
    terms = []
    for key in ("podAffinity", "podAntiAffinity"):
        for term in dig(spec, "affinity", key, _REQUIRED) or []:
            given = term.get("labelSelector")
            if given is None:
                continue
            selector = equalities(given.get("matchLabels")) + expressions(given.get("matchExpressions"))
            for keys, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
                named = (name for name in term.get(keys) or () if name in labels)
                selector += tuple(Requirement(name, operator, (str(labels[name]),)) for name in named)
            # Reading namespaces' labels would take another right, so their selector counts as "all".
            anywhere = term.get("namespaceSelector") is not None
            namespaces = None if anywhere else tuple(map(str, term.get("namespaces") or [namespace]))
            topology = str(term.get("topologyKey"))
            terms.append(PodTerm(key == "podAntiAffinity", topology, selector, namespaces))
    return tuple(terms)
