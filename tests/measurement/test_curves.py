from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.model.events import Milestone, Progress, Reading, Sample
from kubectl_zentune.model.plan import Plan


def points_after(events):
    """A step takes a second, and is heard of at each tenth. Each 25th is followed by 20s of evaluation."""
    measurements = Measurements(Plan(guards=("val_acc > 0",)), ["master-0", "worker-0"], None)
    ticks = [Progress("job", "master-0", s + 20 * ((s - 1) // 25), "probe", s) for s in range(10, 80, 10)]
    for event in sorted([*ticks, *events], key=lambda event: event.at):
        measurements.add(event)
    return measurements.curves.by_steps(measurements.clock("probe"))["val/acc"]


def said(at, value, replica="master-0", source="log"):
    return Sample("job", replica, at, Reading("val/acc", value), source)


def test_a_value_is_placed_at_the_step_before_its_evaluation_and_none_before_training():
    assert points_after([said(0, 0.1), said(45, 0.5), said(90, 0.7)]) == ((25, 0.5), (50, 0.7))


def test_the_first_pod_speaks_whichever_prints_first():
    assert points_after([said(44, 0.4, "worker-0"), said(45, 0.5)]) == ((25, 0.5),)


def test_a_value_that_the_probe_repeats_counts_once_for_each_evaluation():
    evaluations = [Milestone("job", "master-0", at, "evaluation") for at in (45, 90)]
    repeats = [said(at, 1.0, source="probe") for at in range(48, 110, 4)]
    assert points_after([*evaluations, *repeats]) == ((25, 1.0), (50, 1.0))
