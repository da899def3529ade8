import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.expressions import Constraint
from kubectl_zentune.model.masking import printable
from kubectl_zentune.model.units import format_duration, parse_duration


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        ("batch_size * data_accum == 256", True),
        ("1 < data_accum <= 4 and batch_size % 3 == 0", False),
        ("batch_size / (data_accum - 4) > 0", False),
        ("memory >= '1Gi'", True),
        ("dtype == 'bf16' or batch_size < 2", True),
        ("dtype * 10 ** 10 == 1", False),
        ("9 ** 9 ** 9 > batch_size", False),
    ],
)
def test_a_constraint_is_arithmetic_on_the_parameters(expression, holds):
    params = {"batch-size": 64, "data.accum": 4, "memory": "2Gi", "dtype": "bf16"}
    assert Constraint(expression).holds(params) is holds


@pytest.mark.parametrize("expression", ["a = 1", "a + 1", "len(a) == 1", "a.b == 1", "[a] == 1", ""])
def test_a_constraint_is_nothing_but_a_comparison(expression):
    with pytest.raises(InputError):
        Constraint(expression)


@pytest.mark.parametrize(
    ("text", "seconds", "shown"),
    [("90", 90, "1m30s"), ("1h30m", 5400, "1h30m"), ("2d", 172800, "2d"), ("500ms", 0.5, "0.5s")],
)
def test_durations_are_read_and_shown(text, seconds, shown):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, shown)


def test_log_text_cannot_drive_a_terminal():
    assert printable("\x1b[2Ja\x1b]0;title\x07b\x08\u202e") == "ab\ufffd\ufffd"
