"""What an annotation's `target_key` may reach."""

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.watch.rules.annotation_limits import check_annotation
from tests.support.recipes import RECIPE, recipe_job

JOB = recipe_job(files={"a.yaml": RECIPE, "policy.yaml": "quota: 1\n"})


def checked(knob, allow_paths=()):
    return check_annotation(JOB, JOB, [parse_knob("key", knob)], (), allow_paths)


def test_a_file_that_the_command_names_is_open():
    assert checked("data.workers=1..4") == [JOB]


@pytest.mark.parametrize("knob", ["quota=9", "policy.yaml:new=9"])
def test_any_other_file_needs_the_rules_leave(knob):
    with pytest.raises(InputError, match=r"would change /cfg/policy\.yaml"):
        checked(knob)
    assert checked(knob, ["/cfg/policy.yaml"]) == [JOB]
