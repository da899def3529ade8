import pytest

from kubectl_zentune.model.knob import Choices, IntRange, Knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.cost import most_gpus
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob


def listed(*values):
    return Choices(values, tuple(map(str, values)))


@pytest.mark.parametrize(
    ("spaces", "most"),
    [
        ({}, 4),
        ({"gpu": listed(1)}, 4),
        ({"gpu": listed(2, 8, 4)}, 16),
        ({"nodes": listed(5, 1), "gpu": IntRange(1, 3), "cpu": listed(8, 1)}, 15),
    ],
)
def test_the_plan_counts_the_gpus_of_the_largest_trial_in_whatever_order_values_are_listed(spaces, most):
    job = workload_for(pytorchjob(workers=2, resources={"limits": {"nvidia.com/gpu": 2}}))
    knobs = tuple(Knob(name, "field", name, space) for name, space in spaces.items())
    assert most_gpus(job, Plan(knobs, None)) == most
