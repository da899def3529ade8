import pytest

from kubectl_zentune.api.hooks import adapt_hooks
from tests.support.builders import pytorchjob


@pytest.mark.parametrize(
    ("job", "said"),
    [
        (pytorchjob("python train.py"), []),
        (pytorchjob("export N=1; python train.py"), ["has no effect"]),
        (pytorchjob("export N=${N:-1}; python train.py"), []),
        (pytorchjob("python train.py", master=True), ["not the Master"]),
    ],
)
def test_a_converter_is_warned_once_when_its_variable_misses_the_program(job, said):
    warnings = []
    hooks = adapt_hooks(lambda trial, job: job.set_env("N", 7), None, warnings.append)
    for _ in range(2):
        hooks.convert(None, job)
    assert len(warnings) == len(said) and all(map(str.__contains__, warnings, said))
