import pytest

from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.config.loading import annotation_settings, load_file
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION

CONFIG = """\
variables:
  - {name: lr, type: float, range: [0.001, 0.1], log: true, target_env: LEARNING_RATE}
  - {name: batch, type: int, range: [16, 128], step: 16, target_flag: batch-size}
  - {name: optimizer, type: categorical, choices: [sgd, adam]}
objective: {name: loss, regex: 'Final Loss: ([0-9.]+)', direction: minimize, selector: last}
n_trials: 5
wait_resources: false
custom_patches: {}
"""


@pytest.fixture
def load(tmp_path):
    def read(data):
        path = tmp_path / "tuning.yaml"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return load_file(Settings, path)

    return read


def annotated(text):
    return annotation_settings({"metadata": {"annotations": {CONFIG_ANNOTATION: text}}})


def test_a_zenithtune_config_means_the_same_in_a_file_and_an_annotation(load):
    settings = load(CONFIG)
    assert [format_knob(knob) for knob in settings.variables] == [
        "--env LEARNING_RATE=0.001..0.1:log",
        "--flag batch-size=16..128:16",
        "--env OPTIMIZER=sgd,adam",
    ]
    assert [knob.name for knob in settings.variables] == ["lr", "batch", "optimizer"]
    assert annotated(CONFIG) == settings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(load, encoding):
    assert load(CONFIG.replace("\n", "\r\n").encode(encoding)) == load(CONFIG)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nn_trails: 3", ["line 2", "n_trails", "Did you mean 'n_trials'"]),
        ("objective:\n  name: x\n  direction: max", ["line 3", "'maximize'"]),
        ("objective: {name: x, regex: '('}", ["regex"]),
        ("objective: {name: x, regex: 'no group'}", ["group"]),
        ("n_trials: 0", ["n_trials", "greater"]),
        ("n_trials: true", ["a whole number"]),
        ("n_trials: '5'", ["Remove its quotes"]),
        ("budget: soon", ["not a duration"]),
        ("variables:\n- {name: a, type: int}", ["line 2", "no range"]),
        ("variables:\n- {name: a, type: integer, range: [1, 2]}", ["'int'"]),
        ("variables:\n- {name: a, type: int, range: [4, 2]}", ["empty"]),
        ("variables:\n- {name: a, type: int, range: [1, 2], target_env: A, target_flag: a}", ["2 targets"]),
        ("variables:\n- {name: a, type: int, range: [1, 9], step: 2, log: true}", ["both a step and a log"]),
        (
            "variables:\n- {name: a, type: float, range: [1, 9], step: 2, log: true}",
            ["both a step and a log"],
        ),
        ("variables: {a: 1}", ["a list"]),
        ("constraints: ['__import__(1) == 1']", ["plain comparison"]),
        ("- a", ["a mapping"]),
        ("a: [", ["tuning.yaml"]),
    ],
)
def test_a_bad_config_names_the_place_and_the_cause(load, text, words):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    "text", ["writable: [data]", "submit_namespace: prod", "output_dir: /", "parallel: 9"]
)
def test_an_annotation_may_not_widen_its_own_rights(text):
    with pytest.raises(InputError, match="an annotation may not set"):
        annotated(text)


def test_an_upper_source_wins_by_key_and_variables_by_name(load):
    upper = load("variables: [{name: batch, type: int, range: [1, 2]}]\nobjective: {selector: min}\nseed: 3")
    merged = annotated(CONFIG).under(upper)
    assert {knob.name: knob.target for knob in merged.variables} == {
        "lr": "LEARNING_RATE",
        "optimizer": "OPTIMIZER",
        "batch": "BATCH",
    }
    assert (merged.n_trials, merged.seed) == (5, 3)
    assert (merged.objective.name, merged.objective.selector) == ("loss", "min")


def test_another_metric_does_not_inherit_a_pattern(load):
    assert annotated(CONFIG).under(load("objective: {name: duration}")).objective.regex is None
