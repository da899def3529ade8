"""No trial outranks the cluster's default, unless the user says so."""

import pytest

from kubectl_zentune.isolation.priority import KUEUE_LABEL
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import PriorityClasses, Protection
from kubectl_zentune.workloads.metadata import QUEUE_LABEL
from kubectl_zentune.workloads.trials import safety_notes
from tests.workloads.jobs import MAKERS, job, pods, trial

CLASSES = PriorityClasses({"high": 1000, "usual": 10, "low": -5}, {"urgent": 900, "spare": 1}, default=10)


def ranked(name, **labels):
    gang = {"runPolicy": {"schedulingPolicy": {"priorityClass": name}}}
    made = job(pod={"priorityClassName": name, "priority": 1}, spec=gang)
    made.manifest["metadata"]["labels"] = {"priorityClassName": name} | labels
    return made


def queued(name):
    return ranked("high", **{QUEUE_LABEL: "team", KUEUE_LABEL: name})


def classes_in(made):
    """The pods', the gang's and KAI's."""
    labels = made.metadata["labels"]
    return {
        pods(made)[0].get("priorityClassName"),
        made.gang_policy().get("priorityClass"),
        labels.get("priorityClassName"),
    }


@pytest.mark.parametrize(("own", "kept"), [("high", None), ("usual", "usual"), ("low", "low")])
def test_only_a_class_that_is_not_above_the_default_is_kept(own, kept):
    made = trial(ranked(own), classes=CLASSES)
    assert classes_in(made) == {kept}
    assert ("priority" in pods(made)[0]) == bool(kept)


def test_where_the_classes_are_not_known_the_plan_says_so():
    assert classes_in(trial(ranked("high"))) == {None}
    assert "--priority-class high" in " ".join(safety_notes(ranked("high"), Protection()).unprotected)


@pytest.mark.parametrize("classes", [CLASSES, PriorityClasses()])
def test_an_asked_class_replaces_every_other(classes):
    made = trial(queued("urgent"), priority_class="low", classes=classes)
    assert (classes_in(made), made.metadata["labels"].get(KUEUE_LABEL)) == ({"low"}, None)
    assert "priority" not in pods(made)[0]


@pytest.mark.parametrize(
    ("own", "asked", "label"),
    [("urgent", None, None), ("spare", None, "spare"), ("urgent", "spare", "spare")],
)
def test_kueues_own_classes_go_in_its_label(own, asked, label):
    made = trial(queued(own), priority_class=asked, classes=CLASSES)
    assert (classes_in(made), made.metadata["labels"].get(KUEUE_LABEL)) == ({None}, label)


@pytest.mark.parametrize(
    ("asked", "words"), [("lwo", "no priority class 'lwo'"), ("spare", "no Kueue queue")]
)
def test_a_class_that_the_job_cannot_have_is_refused(asked, words):
    with pytest.raises(InputError, match=words):
        trial(job(), priority_class=asked, classes=CLASSES)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_kind_lowers_its_pods_or_refuses_with_a_way_out(make):
    source = make(pod={"priorityClassName": "high"})
    if source.owns_templates:
        assert "high" not in str(trial(source, classes=CLASSES).manifest)
    else:
        with pytest.raises(InputError, match="--priority-class high"):
            trial(source, classes=CLASSES)
    assert pods(trial(source, priority_class="high", classes=CLASSES))[0]["priorityClassName"] == "high"
