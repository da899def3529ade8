"""A study that is cut off at any instant, and resumed, is judged as an unbroken one."""

import random
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks.simulation.traps import MEMORY_LIMIT, draw_job
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.storage.store import StudyStore
from tests.support.builders import pytorchjob
from tests.support.simulated import simulated_loop, simulated_store


class Killed(BaseException):
    pass


def play(folder, seed, cuts=()):
    """Each cut is a second of the process's life, and whether it is killed then or only interrupted."""
    job = draw_job(random.Random(seed))
    programs = {name: setting.program for name, setting in zip("abc", job.settings, strict=False)}
    guards = ("loss <= baseline * 1.05",) if seed % 3 == 0 else ()
    plan = Plan(
        (parse_knob("env", f"X={','.join(programs)}"),), seed=seed, guards=guards, probe=seed % 2 == 0
    )
    manifest = pytorchjob("python train.py", resources={"limits": {"memory": str(MEMORY_LIMIT)}})
    simulated_store(folder, plan, manifest, on_disk=True).close()
    for seconds, is_killed in (*cuts, (None, False)):
        with closing(StudyStore.open(folder / "study.db")) as store:

            def behave(record, store=store):
                # A run that is owed again has the luck that it would have had.
                rng = random.Random(f"{seed} {len(counted(store)) - 1}")
                program = programs[record.params["X"]] if record.params else job.base
                return program.script(rng.random(), rng.lognormvariate(0, job.run_noise))

            loop, backend = simulated_loop(store, behave)
            if seconds is not None:
                backend.clock.at(
                    seconds, (lambda store=store: kill(store)) if is_killed else loop.controls.interrupt
                )
            try:
                outcome = loop.run()
            except Killed:
                continue
            if outcome.done:
                break
    return outcome.verdict, counted(store)


def counted(store):
    return [trial for trial in store.history if trial.reason != "interrupted"]


def kill(store):
    """Nothing more reaches the disk."""

    def dead(*_, **__):
        raise Killed

    store.save = store.update = dead
    dead()


def figures(verdict, trials):
    runs = [(each.role, each.params, each.state, each.reason, each.order.goal.is_long) for each in trials]
    cautions = [caution.code for caution in verdict.cautions]
    return runs, replace(verdict, cautions=cautions, speedup=None, interval=None, projected=None)


@pytest.mark.parametrize("seed", range(9))
def test_a_study_that_is_cut_off_at_any_instant_is_judged_as_an_unbroken_one(tmp_path, seed):
    whole, trials = play(tmp_path / "whole", seed)
    rng, ends = random.Random(seed), [trial.seconds for trial in trials]
    # Some cuts fall between two runs, and the others anywhere.
    instants = [rng.choice([rng.uniform(0, sum(ends) / 2), ends[0], ends[0] + ends[1]]) for _ in range(5)]
    broken, resumed = play(tmp_path / "broken", seed, [(at, rng.random() < 0.5) for at in instants])
    assert figures(broken, resumed) == figures(whole, trials)
    assert (broken.speedup, broken.interval) == (pytest.approx(whole.speedup), pytest.approx(whole.interval))
