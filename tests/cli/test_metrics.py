import json

import pytest
import yaml

from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until

LOG = "step 1 loss=2.5 samples/s: 10\nstep 2 loss=nan samples/s: 100\nstep 3 loss=1.5 samples/s: 100\n"
CRASH = "torch.OutOfMemoryError: CUDA out of memory. \x1b]0;title\x07Tried to allocate 2 GiB\n"


def test_json_has_every_series_and_the_failure(plugin):
    assert plugin.json("metrics", "--log", plugin.write("log", LOG + CRASH)) == {
        "metrics": {"loss": [2.5, None, 1.5], "samples/s": [10, 100, 100]},
        "failure": "oom-gpu",
    }


@pytest.mark.parametrize(
    ("options", "metrics"),
    [
        (["--maximize", "samples/s"], {"samples/s": [10, 100, 100]}),
        (["--minimize", "n", "--regex", r"step (\d+)"], {"n": [1, 2, 3]}),
    ],
)
def test_an_objective_option_gives_that_series_alone(plugin, options, metrics):
    printed = plugin.run("metrics", "--log", "-", *options, "-o", "yaml", input=LOG).stdout
    assert yaml.safe_load(printed) == {"metrics": metrics, "failure": None}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--minimize absent", "no metric 'absent'"),
        ("--minimize absent --regex took(.*)", "Nothing in the log matches"),
        ("--minimize duration", "is not in a log"),
    ],
)
def test_a_metric_that_the_log_lacks_exits_1_and_the_result_is_still_printed(plugin, options, said):
    words = ["metrics", "--log", plugin.write("log", LOG + CRASH), *options.split()]
    shown = plugin.run(*words, code=1)
    assert said in shown.stderr and "Failure (oom-gpu)" in shown.stdout
    assert plugin.json(*words, code=1) == {"metrics": {options.split()[1]: []}, "failure": "oom-gpu"}


@pytest.mark.parametrize("lines", [0, 50_000])
def test_json_is_whole_for_an_empty_log_and_for_one_of_many_chunks(plugin, lines):
    log = plugin.write("log", "".join(f"a={n} b={-n}.5\n" for n in range(1, lines + 1)))
    expected = {"a": list(range(1, lines + 1)), "b": [-n - 0.5 for n in range(1, lines + 1)]}
    assert plugin.json("metrics", "--log", log)["metrics"] == (expected if lines else {})


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_log_that_windows_saved_gives_the_same_series(plugin, codec):
    text = "".join(f"学习 step {step} loss=0.{9 - step}\n" for step in range(5))
    expected = plugin.json("metrics", "--log", plugin.write("plain.log", text))
    (plugin.folder / "saved.log").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode(codec))
    assert plugin.json("metrics", "--log", "saved.log") == expected and "0.5" in str(expected)


def test_the_table_shows_names_kinds_and_the_cause_with_no_control_characters(plugin):
    printed = plugin.run("metrics", "--log", "-", input=LOG + CRASH).stdout
    assert [line.split() for line in printed.splitlines()[1:3]] == [
        ["loss", "3", "2.5", "1.5"],
        ["samples/s", "3", "10", "100", "speed"],
    ]
    assert "Failure (oom-gpu)" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("options", "more", "ending"),
    [
        ("--minimize loss --reduce max", "", "max: 2.5"),
        ("--minimize loss", "loss=inf\n", "not-finite."),
        ("--maximize samples/s", "samples/s: 100\n" * 30, "steady: 100"),
    ],
    ids=range(3),
)
def test_the_value_that_a_trial_would_get_is_shown(plugin, options, more, ending):
    assert (
        plugin.run("metrics", "--log", "-", *options.split(), input=LOG + more)
        .stdout.strip()
        .endswith(ending)
    )


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("", "Name one log"),
        ("job --log -", "Name one log"),
        ("--log absent", "Cannot read absent"),
        ("--log - --regex loss", "0 groups"),
        ("--log - --reduce max", "needs a metric"),
    ],
)
def test_bad_usage_is_explained(plugin, words, problem):
    assert problem in plugin.run("metrics", *words.split(), code=2).stderr


def test_a_live_jobs_series_come_from_the_first_pod_that_prints_them(plugin, namespace):
    namespace.create(pytorchjob("echo rank=$RANK; [ $RANK = 1 ] && echo loss=0.5; sleep 60", master=True))
    wait_until(lambda: "loss" in namespace.kubectl("logs", "job-worker-0", check=False))
    wait_until(lambda: "rank" in namespace.kubectl("logs", "job-master-0", check=False))
    printed = plugin.run("metrics", "job", *namespace.flags, "-o", "json").stdout
    assert json.loads(printed) == {"metrics": {"rank": [0], "loss": [0.5]}, "failure": None}


def test_a_set_up_bar_is_no_speed_whatever_its_title(plugin):
    bars = [f"{title}: 50%|# | 1/2 [00:01<00:01, 9.0it/s]\n" for title in ("Shuffling rows", "Train dataset")]
    plugin.write("bars.log", "".join(bars))
    assert "it/s" not in plugin.run("metrics", "--log", "bars.log").stdout


def test_short_epochs_are_timed_with_their_validation(plugin):
    def bar(epoch, step, seconds):
        return f"\rEpoch {epoch}: 50%|# | {step}/20 [00:0{int(seconds)}<00:01, {step / seconds:.2f}it/s]"

    steps = [*((step, step * 0.195) for step in range(1, 21)), (20, 4.9)]
    plugin.write("train.log", "".join(bar(epoch, *each) for epoch in range(6) for each in steps))
    shown = plugin.run("metrics", "--log", "train.log", "--maximize", "it/s").stdout
    assert float(shown.split()[-1]) == pytest.approx(20 / 4.9, rel=0.05)
