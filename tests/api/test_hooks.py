import pytest

from kubectl_zentune.api.hooks import adapt_hooks
from kubectl_zentune.planning.hooks import HookError
from tests.support.builders import pytorchjob, trainjob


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


def test_a_converter_is_refused_for_a_trainjob_by_name():
    with pytest.raises(HookError, match="this is a TrainJob"):
        adapt_hooks(lambda trial, job: job, None, print).convert(None, trainjob())
