"""From what the ranks say of their time to a profile, its JSON and its report, in simulated time."""

import random

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.budget import Spot
from kubectl_zentune.model.events import Inspected, Progress, TimeSpent
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection, Option
from kubectl_zentune.results.profile import profile_document
from kubectl_zentune.results.report.page import MAX_BYTES, render_page
from kubectl_zentune.results.result import StudyResult
from tests.support.simulated import Script, simulated_loop, simulated_store

FORWARD, SAVING = Spot("forward", "", "/app/net.py", 9), Spot("checkpoint", "", "/app/train.py", 31)
WAITING = Spot("communication", "", "/app/train.py", 28)
MAPPING = Spot("datasets.map", "", "/app/train.py", 5)
INSPECTION = Inspection(trains=True, options={"save_steps": Option(10, "--save-steps")})


def run_of(spots_of, *, ranks=1, startup=1.0, step=0.1, total=10_000):
    """`spots_of(rank)` gives the seconds by spot in each ten steps."""
    events = [(startup, Inspected("", "", INSPECTION))]
    events.append((startup, TimeSpent("", "", startup, 0, startup, {MAPPING: 0.9 * startup}, {}, {}, True)))
    for steps in range(1, 400):
        at = startup + steps * step
        events.append((at, Progress("", "", at, "probe", steps, 8 * steps, total)))
        for rank in range(ranks * (steps % 10 == 0)):
            counts = {"steps": 10, "checkpoint": 1}
            events.append((at, TimeSpent("", "", at, rank, 10 * step, spots_of(rank), counts, {})))
    return Script(at, events)


def studied(tmp_path, behave, *, baseline_only=True):
    store = simulated_store(tmp_path / "study", Plan((parse_knob("env", "X=1"),), sampler="grid"))
    simulated_loop(store, behave, baseline_only=baseline_only)[0].run()
    return StudyResult.of(store)


def test_the_budget_is_of_the_whole_run_and_findings_come_largest_first(tmp_path):
    result = studied(
        tmp_path, lambda _: run_of(lambda _: {FORWARD: 0.4, SAVING: 0.6}, startup=50, total=2000)
    )
    profile = profile_document(result)
    assert profile["projected_seconds"] == pytest.approx(250)
    shares = {phase: share for phase, share in profile["time"].items() if share}
    assert shares == pytest.approx({"startup": 0.2, "forward": 0.32, "checkpoint": 0.48})
    saving, startup = profile["findings"]
    assert (profile["bottleneck"], saving["file"], saving["line"]) == ("checkpoint", "/app/train.py", 31)
    assert saving["advice"].endswith("Every 200 steps it would take 4%. See --save-steps.")
    assert (startup["cause"], startup["line"]) == ("startup", 5) and "datasets.map (18%)" in startup["advice"]
    assert result.document()["profile"] == {key: profile[key] for key in ("time", "findings")}
    page = render_page(result)
    assert "<h1>Saving checkpoints: 48% of the time." in page and "/app/net.py:9" in page


def test_a_save_that_came_only_before_the_window_is_shown_and_is_not_the_headline(tmp_path):
    spent = iter([{SAVING: 1.0}])
    result = studied(tmp_path, lambda _: run_of(lambda _: next(spent, {FORWARD: 1.0}), startup=5, total=450))
    assert result.profile.time["checkpoint"] == pytest.approx(1 / 50)
    assert sum(result.profile.time.values()) == pytest.approx(1)
    assert result.profile.bottleneck == "startup"
    assert "<h1>The training step itself: 88% of the time" in render_page(result)


def test_with_no_known_length_the_shares_are_of_the_time_after_start_up(tmp_path):
    profile = studied(tmp_path, lambda _: run_of(lambda _: {FORWARD: 1.0}, startup=50, total=None)).profile
    assert (profile.time["forward"], profile.findings, profile.bottleneck) == (1, [], "compute")


@pytest.mark.parametrize("slow", [None, 300])
def test_of_512_ranks_only_a_truly_slow_one_is_named(tmp_path, slow):
    chance = random.Random(0)

    def spots_of(rank):
        looks = sum(chance.random() < (0.02 if rank == slow else 0.3) for _ in range(20))
        return {WAITING: looks / 20, FORWARD: 1 - looks / 20}

    result = studied(tmp_path, lambda _: run_of(spots_of, ranks=512))
    [finding] = result.profile.findings
    assert (finding.cause, finding.rank) == ("straggler" if slow else "communication", slow)
    assert finding.share == pytest.approx(0.3, abs=0.04)
    page = render_page(result)
    assert page.count("<td>Rank ") == 512 and len(page) < MAX_BYTES


@pytest.mark.parametrize(("shapes", "limit"), [(200, 200), (200, 8), (30, 30), (10**9, 10**9)])
def test_compiling_again_is_projected_apart_from_the_pace(tmp_path, shapes, limit):
    chance, compiled, events, at = random.Random(1), set(), [], 1.0
    for steps in range(1, 3001):
        shape = chance.randrange(shapes)
        is_new = steps > 1 and shape not in compiled and len(compiled) < limit
        compiled |= {shape} if is_new else set()
        at += 0.05 + 1.5 * is_new
        so_far = {"compiled_steps": len(compiled), "compile_seconds": 1.5 * len(compiled)}
        events.append((at, Progress("", "", at, "probe", steps, steps, 3000, **so_far)))
    result = studied(tmp_path, lambda _: Script(at, events))
    assert result.trials[0].measured.cut_short
    assert result.profile.projected_seconds == pytest.approx(at, rel=0.25)
    assert result.profile.pace.value == pytest.approx(20, rel=0.01)


def test_each_trial_keeps_its_own_budget_and_the_report_shows_before_and_after(tmp_path):
    def behave(record):
        if record.params:
            return run_of(lambda _: {FORWARD: 0.5}, step=0.05, total=399)
        return run_of(lambda _: {FORWARD: 0.5, SAVING: 0.5}, total=399)

    result = studied(tmp_path, behave, baseline_only=False)
    saving = {bool(trial.params): trial.measured.budget.time["checkpoint"] for trial in result.trials}
    assert saving == pytest.approx({False: 0.49, True: 0}, abs=0.01)
    page = render_page(result)
    assert "<h3>As it is" in page and "<h3>Tuned" in page
