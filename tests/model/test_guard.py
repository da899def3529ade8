import math

import pytest

from kubectl_zentune.config.loading import annotation_settings
from kubectl_zentune.config.rules import Filter, RuleSettings
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.expressions import Guard
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from kubectl_zentune.watch.rules.rules import WatchRule


@pytest.mark.parametrize(
    ("expression", "kept", "broken"),
    [
        ("eval_loss <= baseline * 1.01", 2.02, 2.03),
        ("eval_loss <= baseline", 2, math.nan),
        ("baseline - 0.5 < accuracy", 1.6, 1.5),
        ("0.9 * baseline < loss < 1.1 * baseline", 2, 1),
        ("loss / baseline < 1.5", 2.9, 3),
        ("peak_memory < '30Gi'", 29 << 30, 30 << 30),
        (" peak_memory<1.5Gi ", 1 << 30, 2 << 30),
    ],
)
def test_a_guard_holds_on_one_side_of_its_limit(expression, kept, broken):
    guard = Guard(expression)
    assert (guard.holds(kept, 2), guard.holds(broken, 2)) == (True, False)
    assert guard.excess(kept, 2) <= 0 < guard.excess(broken, 2)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("", "cannot be read"),
        ("eval_loss", "not a plain comparison"),
        ("eval_loss = 3", "Write it like"),
        ("eval/loss <= baseline", "as eval_loss"),
        ("val loss < 2", "as val_loss"),
        ("train.loss < 2", "as train_loss"),
        ("loss <= baseline + 1%", "as a factor"),
        ("loss <= basline * 1.01", "Did you mean 'baseline'"),
        ("loss < 1 and acc > 2", "a guard of its own"),
        ("baseline < 2", "names no metric"),
        ("peak_memory < '30GB'", "not a number"),
        ("peak_memory < 30GB", "30Gi"),
        ("loss < baseline / 0", "divides by zero"),
        ("len(loss) > 1", "not a plain comparison"),
        ("loss < " + "1 + " * 200 + "1", "longer than 500"),
        ("loss < " + "-" * 480 + "1" + ")", "cannot be read"),
    ],
)
def test_a_bad_guard_is_refused_with_its_cure(expression, words):
    with pytest.raises(InputError) as refusal:
        Guard(expression)
    assert words in str(refusal.value)


def annotated(text):
    return annotation_settings({"metadata": {"annotations": {CONFIG_ANNOTATION: text}}})


def test_an_option_replaces_only_the_guard_on_its_own_metric():
    merged = annotated("guards: [loss < 1, peak_memory < 2Gi]").under(Settings(guards=("loss < 2",)))
    assert merged.guards == ("peak_memory < 2Gi", "loss < 2")


def test_a_rule_and_an_annotation_cannot_lift_each_others_guards():
    rule = WatchRule(1, Filter(), RuleSettings(guards=("loss < 2",)))
    assert rule.over(annotated("guards: loss < 1"))[0].guards == ("loss < 1", "loss < 2")
    assert rule.over(annotated("guards: []"))[0].guards == ("loss < 2",)


def test_an_annotation_may_have_only_so_many_guards():
    with pytest.raises(InputError, match="at most 16"):
        annotated(f"guards: {[f'loss < {limit}' for limit in range(17)]}")


def test_a_guarded_metric_is_read_however_fast_the_log_comes():
    reader = LogReader(counters=CounterReader("job", "pod"), guarded=["eval_top1"])
    flood = b"".join(b"x" * length + b"\n" for length in range(99)) * 30
    chunks = [flood, flood + b"eval/top1=0.5 other=3\n" + flood]
    readings = [each for batch in reader.read(chunks) for each in batch]
    assert [(each.name, each.value) for each in readings] == [("eval/top1", 0.5)]
