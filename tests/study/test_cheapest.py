"""Studies of cost in simulated time. Each trial's program runs as fast as its manifest's resources allow."""

import math
import random
from dataclasses import dataclass, replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.events import Failure, Inspected, Milestone, Progress, Reading, Sample
from kubectl_zentune.model.profile import Inspection, Loader
from kubectl_zentune.model.units import quantity
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.results.report.charts import pareto_front, trade_offs
from kubectl_zentune.results.report.page import render_page
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.study.trials.builder import TrialBuilder
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.support.simulated import Script, simulated_loop, simulated_store
from tests.support.simulated import training as first_updates
from tests.workloads.jobs import containers

MIB = 1 << 20
LIMITS = {"limits": {"cpu": 8, "memory": "16Gi"}}


@dataclass(frozen=True)
class Training:
    """Ten hours of it. Its peaks of memory are in MiB, by the kind of milestone and its period in steps."""

    cores: float = 1.0
    least_cores: float = 1.0  # a lower limit throttles it
    scaling: float = 0.0  # 1 if twice the nodes are twice as fast
    peaks: tuple = (("checkpoint", 60, 2000),)
    total: int = 36000
    prints_a_save: bool = False  # of some small file, at every tenth step
    slow_from: float = math.inf  # the first trial that meets a node half as fast

    def script(self, job, seed):
        resources, nodes = containers(job)[0]["resources"], job.node_count()
        cpu, memory = (
            quantity(resources.get("limits", {}).get(key)) or math.inf for key in ("cpu", "memory")
        )
        batch = int(job.program_view().flags.get("batch-size", 32))
        step = max(1, self.least_cores / cpu) * batch * nodes / 32 / nodes**self.scaling
        step *= 2 if seed >= self.slow_from else 1
        script = Script(math.inf)
        script.samples = self._events(script, step, nodes, batch, memory, random.Random(seed))
        return script

    def _events(self, script, step, nodes, batch, limit, rng):
        loader = Loader({"batch_size": batch, "num_workers": 0}, "/train.py", 1)
        seen = Inspection("train.py", loader=loader, torch="2.13", processes=nodes, data_parallel=nodes)
        yield from first_updates()
        yield 1, Inspected("", "", seen)
        now, peak = 5.0, 500 * MIB
        for number in range(1, self.total + 1):
            now += step * rng.lognormvariate(0, 0.01)
            yield now, Progress("", "", now, "probe", number, number * batch * nodes, self.total)
            if number % 2:  # so a peak is reported only after the next step
                for name, value in {"peak_memory": peak, "cpu_cores": self.cores, "input_wait": 0}.items():
                    yield now, Sample("", "", now, Reading(name, value), "probe")
            if self.prints_a_save and number % 10 == 0:
                yield now, Milestone("", "", now, "checkpoint", is_printed=True)
            for kind, period, mebibytes in self.peaks:
                if number % period == 0 and mebibytes * MIB > limit:
                    script.seconds, script.failure = now, Failure("oom-cpu", "It was OOMKilled.")
                    return
                if number % period == 0:
                    peak = max(peak, mebibytes * MIB)
                    yield now, Milestone("", "", now, kind)
        script.seconds = now


@pytest.fixture
def study(tmp_path):
    def run(training, *knobs, resources=LIMITS, script="python train.py", nodes=1, **said):
        manifest = pytorchjob(f"OMP_NUM_THREADS=$(nproc) {script}", workers=nodes, resources=resources)
        variables = tuple(parse_knob("field", knob) for knob in knobs)
        settings = Settings(**{"cheapest": True, "seed": 0, "variables": variables} | said)
        store = simulated_store(
            tmp_path / "study", make_plan(workload_for(manifest), settings, Hooks()), manifest
        )

        def behave(record):
            return training.script(TrialBuilder("study", store.facts).tuned(record.params), record.number)

        simulated_loop(store, behave)[0].run()
        return StudyResult.of(store)

    return run


def roles(found):
    return [trial.role for trial in found.trials]


def said(found, code):
    return " ".join(caution.text for caution in found.cautions() if caution.code == code)


def test_memory_is_sized_for_the_checkpoint_that_a_short_baseline_never_sees(study):
    found = study(Training(), prices="cpu=0.04")
    assert (found.verdict.name, found.verdict.params) == ("improved", {"cpu": "1500m", "memory": "2560Mi"})
    assert roles(found) == ["baseline", "baseline", "search", "confirm", "confirm"]
    assert [trial.measured.peak_memory // MIB for trial in found.trials[:2]] == [500, 2000]
    result = found.document()
    assert result["saving"] == pytest.approx(1 - (0.06 + 0.0125) / (0.32 + 0.08), abs=0.005)
    assert result["saving_interval"][0] < result["saving"] < result["saving_interval"][1]
    assert result["speedup"] == pytest.approx(1, abs=0.01)
    saved = {"gpu_hours": 0, "core_hours": 65, "gib_hours": 135, "money": 3.275}
    assert result["saved"].pop("per") == "run" and result["saved"] == pytest.approx(saved, rel=0.01)
    assert result["coverage"]["checkpoint"] and "to evaluate." in said(found, "less-memory")
    assert found.headline().startswith("Improved: 82% cheaper (95% interval")
    assert found.key_figures()["Saves"].startswith("65 core-hours, 135 GiB-hours, 3.2")
    assert containers(found.tuned())[0]["resources"] == {"limits": {"cpu": "1500m", "memory": "2560Mi"}}


def test_a_winner_that_came_through_both_peaks_needs_no_caution_and_no_prices_give_no_money(study):
    found = study(Training(peaks=(("checkpoint", 60, 2000), ("evaluation", 80, 3000))))
    assert found.verdict.params["memory"] == "4Gi" and not said(found, "less-memory")
    assert found.document()["saved"]["money"] is None and "price" not in found.key_figures()["Saves"]


def test_a_save_that_only_the_log_speaks_of_is_not_the_models(study):
    found = study(Training(peaks=(("checkpoint", 36000, 2000),), prints_a_save=True))
    assert (found.verdict.name, found.verdict.params) == ("improved", {"cpu": "1500m"})


def test_a_node_that_slows_down_does_not_show_that_no_cut_is_possible(study):
    verdict = study(Training(slow_from=2)).verdict
    assert verdict.name == "unconfirmed" and "unchanged job itself" in verdict.note


def test_memory_is_kept_where_no_checkpoint_comes_in_time(study):
    found = study(Training(peaks=(("checkpoint", 5000, 2000),)), budget=900)
    assert (found.verdict.name, found.verdict.params) == ("improved", {"cpu": "1500m"})
    assert any("not seen to save a checkpoint" in note for note in found.facts.plan.presets.notes)
    assert found.trial_seconds <= 900


def test_a_named_limit_that_the_checkpoint_breaks_gives_way_to_the_next(study):
    found = study(Training(), "memory=1Gi,4Gi")
    assert (found.verdict.name, found.verdict.params) == ("improved", {"memory": "4Gi"})
    assert "memory=1Gi looked cheaper, but failed (oom-cpu)" in said(found, "fell")
    assert [each.trial.params for each in pareto_front(trade_offs(found.runs))][-1] == {"memory": "4Gi"}


def test_a_request_with_no_limit_is_not_cut_below_what_the_job_uses(study):
    requests = {"requests": {"cpu": 8, "memory": "16Gi"}}
    found = study(Training(cores=3), "cpu=1,4", "memory=1Gi,4Gi", resources=requests, sampler="grid")
    assert (found.verdict.name, found.verdict.params) == ("improved", {"cpu": 4, "memory": "4Gi"})
    assert {"guard", "memory-margin"} <= {trial.reason for trial in found.trials}


@pytest.mark.parametrize(("limit", "cpu", "pace"), [("5%", 8, "as fast."), ("40%", 3, "33% slower.")])
def test_the_cheapest_point_within_the_slowdown_wins(study, limit, cpu, pace):
    limits = {"limits": {"cpu": 16}}
    found = study(Training(least_cores=4), "cpu=1,3,8,12", max_slowdown=limit, resources=limits)
    assert (found.verdict.name, found.verdict.params) == ("improved", {"cpu": cpu})
    assert found.verdict.speedup == pytest.approx(min(cpu / 4, 1), abs=0.01)
    assert found.headline().replace("34%", "33%").endswith(pace)


def test_a_dearer_trial_that_is_as_fast_is_stopped_early(study):
    found = study(Training(), "cpu=2,6", sampler="grid")
    cheap, dear = found.trials[1:3]
    assert (cheap.state, dear.reason) == ("complete", "slower") and dear.seconds < cheap.seconds


@pytest.mark.parametrize(("scaling", "nodes"), [(0.0, 1), (1.0, None)])
def test_a_node_is_cut_only_if_the_job_gains_nothing_from_it(study, scaling, nodes):
    gpu = {"limits": {"nvidia.com/gpu": 1}}
    found = study(Training(scaling=scaling), resources=gpu, script="python train.py --batch-size 32", nodes=2)
    if nodes:
        assert found.verdict.params == {"nodes": 1, "batch-size": 64}
        assert found.document()["saved"]["gpu_hours"] == pytest.approx(20, rel=0.02)
    else:
        assert (found.verdict.name, found.document()["saving"]) == ("no-gain", 0)
        assert "at most 5% slower" in found.verdict.note


def test_whole_runs_are_priced_and_one_that_is_too_slow_is_cut_off(study):
    short = Training(least_cores=4, total=100, peaks=())
    found = study(short, "cpu=1,4", objective={"name": "duration"}, resources={"limits": {"cpu": 8}})
    slow = next(trial for trial in found.trials if trial.params == {"cpu": 1})
    assert (found.verdict.params, slow.reason) == ({"cpu": 4}, "guard") and slow.seconds < 150
    assert found.verdict.saving.share == pytest.approx(0.5, abs=0.01)


def test_the_report_rings_the_trials_that_no_other_beats_on_both(study):
    found = study(Training(least_cores=4), "cpu=2,4,6", sampler="grid", early_stop=False, max_slowdown="150%")
    points = trade_offs(found.runs)
    by_cpu = {each.trial.params.get("cpu"): (each.time, each.cost) for each in points}
    assert by_cpu[2] == pytest.approx((2, 0.8), rel=0.02) and by_cpu[4] == pytest.approx((1, 0.6), rel=0.02)
    front = pareto_front(points)
    assert front[-1].trial.params == {"cpu": 4} and {"cpu": 2} not in [each.trial.params for each in front]
    assert render_page(found).count('r="7.5"') == len(front)
    of_speed = replace(found, facts=replace(found.facts, plan=replace(found.facts.plan, cheapest=None)))
    assert "Cost against time" not in render_page(of_speed)
