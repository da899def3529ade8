"""Labels a trial's pods so that nothing that selects the source's pods selects them too."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kubectl_zentune.model.jobs.manifests import dig, section
from kubectl_zentune.model.jobs.pods import Manifest, Reference
from kubectl_zentune.model.jobs.trial import TrialIdentity
from kubectl_zentune.pods.references import SERVICES, objects_of

# What Services select by, as a rule. Labels for accounting and policy must keep their values.
_IDENTIFYING = re.compile(
    r"(app\.kubernetes\.io/)?(app|application|k8s-app|name|instance|component|role|run|job|job-?name|service|svc)"
)
_SHARED_ON_PURPOSE = re.compile(r"queue|team|project|owner|user|cost|priority")
_JOB_NAME_LABELS = re.compile(r"[\w./]*job(?:set)?-name")  # which controllers add to their pods


def service_references(templates: Iterable[Manifest], selector: str) -> list[Reference]:
    """The namespace's Services, where one might select these pods by a label that a trial would keep."""
    names = [name for template in templates for name in dig(template, "metadata", "labels") or {}]
    if all(_IDENTIFYING.fullmatch(name) for name in names):
        return []
    return [Reference(SERVICES, label_selector=selector, required=False)]


def relabel(template: Manifest, identity: TrialIdentity, references: Sequence[Manifest]) -> list[str]:
    """Changes `template`. Returns the labels whose value is now the trial's name."""
    labels = section(template, "metadata", "labels")
    own_name = re.compile(rf"(?<![a-z0-9]){re.escape(identity.source)}(?![a-z0-9])")
    changed = [
        name
        for name, value in labels.items()
        if _IDENTIFYING.fullmatch(name)
        or (own_name.search(str(value)) and not _SHARED_ON_PURPOSE.search(name))
    ]
    for service in objects_of(references, SERVICES):
        selector = dig(service, "spec", "selector") or {}
        kept = {name: value for name, value in labels.items() if name not in changed}
        if selector and selector.items() <= kept.items():
            changed.append(min(selector, key=lambda name: bool(_SHARED_ON_PURPOSE.search(name))))
    for name in changed:
        for selector in _pod_selectors(template.get("spec")):
            _follow(selector, name, labels[name], identity.name)
        labels[name] = identity.name
    for selector in _pod_selectors(template.get("spec")):
        for name in _JOB_NAME_LABELS.findall(str(selector)):
            _follow(selector, name, identity.source, identity.name)
    labels |= identity.labels
    return changed


def _pod_selectors(node: Any) -> Iterator[Manifest]:
    """The selectors of affinity and spread rules."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        if key == "labelSelector" and isinstance(child, dict):
            yield child
        else:
            yield from _pod_selectors(child)


def _follow(selector: Manifest, name: str, old: object, new: str) -> None:
    if dig(selector, "matchLabels", name) == old:
        selector["matchLabels"][name] = new
    for expression in selector.get("matchExpressions") or []:
        if dig(expression, "key") == name and old in (expression.get("values") or []):
            expression["values"] = [new if value == old else value for value in expression["values"]]
