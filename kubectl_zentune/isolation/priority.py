"""Keeps a trial from outranking the cluster's default priority, so that it preempts nobody."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import dig, section
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.jobs.trial import SafetyNotes
from kubectl_zentune.model.plan import PriorityClasses, Protection

KUEUE_LABEL = "kueue.x-k8s.io/priority-class"
_POD_FIELD = "priorityClassName"
_KAI = re.compile("kai-scheduler|runai-scheduler")
_KAI_DEFAULT = 50
_CLASS_LABELS = ("priorityClassName", "ray.io/priority-class-name")  # KAI's and KubeRay's beat the pod's


@dataclass(frozen=True)
class PrioritySettings:
    """The mappings of a job in which a priority class can be named."""

    metadata: Manifest
    gang_policy: Manifest
    templates: Sequence[Manifest]
    is_in_kueue: bool
    can_edit_pods: bool

    def of_job(self) -> Iterator[tuple[Manifest, str]]:
        """Where a PriorityClass is named outside the pods."""
        yield from _labels_in(self.metadata)
        if self.gang_policy.get("priorityClass"):
            yield self.gang_policy, "priorityClass"

    def of_pods(self) -> Iterator[tuple[Manifest, str]]:
        for template in self.templates:
            yield from _labels_in(template.get("metadata"))
            if template["spec"].get(_POD_FIELD):
                yield template["spec"], _POD_FIELD

    def is_low(self, name: str, values: Mapping[str, int] | None, classes: PriorityClasses) -> bool:
        """Whether it is known not to outrank a job that names no class. KAI gives that the class `train`."""
        is_kai = any(_KAI.search(str(each["spec"].get("schedulerName"))) for each in self.templates)
        default = (classes.pods or {}).get("train", _KAI_DEFAULT) if is_kai else classes.default
        return values is not None and name in values and values[name] <= default

    @property
    def kueue_class(self) -> str | None:
        return dig(self.metadata, "labels", KUEUE_LABEL) or None

    @property
    def names_a_class(self) -> bool:
        return bool(self.kueue_class or [*self.of_job(), *self.of_pods()])


def set_priority(settings: PrioritySettings, protection: Protection) -> SafetyNotes:
    """Changes `settings`. Raises InputError for a class that does not exist, or cannot be had."""
    asked, classes = protection.priority_class, protection.classes
    if not asked:
        return _lower_to_default(settings, protection)
    is_kueues = settings.is_in_kueue and asked in (classes.kueue or [settings.kueue_class])
    is_for_pods = not is_kueues if classes.pods is None else asked in classes.pods
    is_known = asked in (classes.pods or {}) or (is_kueues and classes.kueue is not None)
    if not (is_kueues or is_for_pods):
        if not settings.is_in_kueue or classes.kueue is not None:
            raise _no_such_class(asked, settings, protection)
        is_kueues = True  # it is no PriorityClass, and Kueue's cannot be read
    if is_kueues and not settings.can_edit_pods:
        is_for_pods = False
    notes = SafetyNotes()
    if is_for_pods:
        _give_to_pods(settings, asked)
    else:
        notes = _lower_to_default(settings, protection, only_pods=True)
    labels = section(settings.metadata, "labels")
    labels.pop(KUEUE_LABEL, None)  # without it, Kueue goes by the pods' class
    if is_kueues:
        labels[KUEUE_LABEL] = asked
    kind = "Kueue's WorkloadPriorityClass" if is_kueues else "the PriorityClass"
    if is_known:
        return notes.and_also(protected=[f"Trials have {kind} '{asked}'."])
    return notes.and_also(unprotected=[f"'{asked}' is taken to be {kind} of that name. It was not checked."])


def _labels_in(metadata: Manifest | None) -> Iterator[tuple[Manifest, str]]:
    labels = dig(metadata, "labels") or {}
    return ((labels, name) for name in _CLASS_LABELS if labels.get(name))


def _no_such_class(asked: str, settings: PrioritySettings, protection: Protection) -> InputError:
    classes = protection.classes
    if asked in (classes.kueue or {}):
        return InputError(
            f"'{asked}' is one of Kueue's classes, and the job is in no Kueue queue.",
            "Name a PriorityClass, or leave --priority-class out.",
        )
    names = [*(classes.pods or {}), *((classes.kueue or {}) if settings.is_in_kueue else ())]
    usable = [name for name in names if not name.startswith("system-")]
    hint = did_you_mean(asked, usable) if usable else "It has none, so leave --priority-class out."
    return InputError(f"The cluster has no priority class '{asked}'.", hint)


def _give_to_pods(settings: PrioritySettings, name: str) -> None:
    for holder, key in [*settings.of_job(), *(settings.of_pods() if settings.can_edit_pods else ())]:
        holder[key] = name
    if settings.gang_policy:
        settings.gang_policy["priorityClass"] = name
    for template in settings.templates:
        if settings.can_edit_pods:
            _drop_class(template["spec"], _POD_FIELD)
            template["spec"][_POD_FIELD] = name
        elif template["spec"].get(_POD_FIELD) != name:
            raise InputError(
                f"This kind of job cannot give its pods the priority class '{name}': only its runtime can.",
                "Leave --priority-class out, name one of Kueue's classes, or let `custom_patches` "
                "point the job at a runtime with that class.",
            )


def _lower_to_default(
    settings: PrioritySettings, protection: Protection, *, only_pods: bool = False
) -> SafetyNotes:
    classes = protection.classes
    places = [(holder, key, classes.pods) for holder, key in settings.of_job()]
    if settings.can_edit_pods:
        places += [(holder, key, classes.pods) for holder, key in settings.of_pods()]
    if settings.kueue_class and not only_pods:
        places.append((settings.metadata["labels"], KUEUE_LABEL, classes.kueue))
    higher: list[str] = []
    unread: list[str] = []
    for holder, key, values in places:
        name = str(holder[key])
        if not settings.is_low(name, values, classes):
            (unread if values is None else higher).append(name)
            _drop_class(holder, key)
    protected = [f"Trials have the default priority, not {_quoted(higher)}."] if higher else []
    unprotected = [] if settings.can_edit_pods else _fixed_classes(settings, protection)
    if unread:
        unprotected.append(
            f"The cluster's priority classes were not read, so trials have the default in place of "
            f"{_quoted(unread)}. If that is below the default, pass --priority-class {unread[0]}."
        )
    return SafetyNotes(tuple(protected), tuple(unprotected))


def _fixed_classes(settings: PrioritySettings, protection: Protection) -> list[str]:
    classes = protection.classes
    names = [str(holder[key]) for holder, key in settings.of_pods()]
    names = [name for name in names if not settings.is_low(name, classes.pods, classes)]
    if not names:
        return []
    if classes.pods is not None and not protection.priority_class:
        raise InputError(
            f"Trials could preempt other jobs: the runtime's priority class {_quoted(names)} is above the "
            "default, and this kind of job cannot change it.",
            f"Use a runtime without it, or accept it with --priority-class {names[0]}.",
        )
    return [f"Pods keep the runtime's priority class {_quoted(names)}, and may preempt others."]


def _drop_class(holder: Manifest, key: str) -> None:
    holder.pop(key, None)
    if "containers" in holder:  # admission refuses a pod in which these differ from its class's
        holder.pop("priority", None)
        holder.pop("preemptionPolicy", None)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in dict.fromkeys(names))
