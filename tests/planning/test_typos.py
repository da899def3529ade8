import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.planning.advice import likely_typos


@pytest.mark.parametrize(
    ("kind", "text", "said"),
    [
        ("flag", "batchsize=1,2", "Did you mean 'batch_size'"),
        ("env", "OMP_NUM_THREAD=1,2", "Did you mean 'OMP_NUM_THREADS'"),
        ("switch", "amp", "--no-amp"),
        ("env", "X=1-8", "1..8"),
        ("flag", "batch-size=1,2", ""),
        ("env", "MKL_NUM_THREADS=1,2", ""),
    ],
)
def test_a_likely_typo_in_a_knob_is_pointed_out(kind, text, said):
    view = ProgramView("t.py", flags={"batch_size": "8", "no-amp": ""}, env={"OMP_NUM_THREADS": "1"})
    warning = "".join(likely_typos([parse_knob(kind, text)], view))
    assert said in warning and bool(warning) is bool(said)


def test_a_flag_that_only_a_config_file_has_points_to_its_key():
    view = ProgramView("train.py", files={"/cfg/recipe.yaml": {"data.num_workers": "0"}})
    assert "--key data.num_workers" in "".join(likely_typos([parse_knob("flag", "num-workers=2,4")], view))
    assert not list(likely_typos([parse_knob("arg", "data.num_workers=2,4")], view))
