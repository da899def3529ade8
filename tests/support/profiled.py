"""A PyTorch job as the probe would report it, with a known speed at every setting, for simulated studies."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.budget import Spot
from kubectl_zentune.model.events import Failure, Inspected, Progress, Reading, Sample, TimeSpent
from kubectl_zentune.model.profile import Call, Inspection, Loader
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.probe.protocol import LOOK_EVERY
from tests.support.presets import job
from tests.support.simulated import Script, simulated_loop, simulated_store, training

GPU_MEMORY = 80e9
CHECKPOINTING = "activation-checkpointing"


@dataclass(frozen=True)
class ProfiledJob:
    """Times are seconds of one update, and memory is a share of the GPU's."""

    compute: float = 0.2
    per_pass: float = 0.0  # of each micro-batch
    best_batch: int = 1024  # a larger one outgrows the cache, and computes half as fast
    loading: float = 0.0  # which workers share
    loading_cpu: float = 0.0  # the share of that in which a core is busy
    collecting: float = 0.0
    batch: int = 8
    accum: int = 1
    workers: int = 0
    checkpointing: bool = False
    is_checkpointing_idle: bool = False
    cores: int = 8
    gpus: int = 1
    weights: float = 0.3
    activations: float = 0.002  # of each sample in a pass
    start_up: float = 20.0
    steps: int = 20_000
    crashes: dict = field(default_factory=dict)  # by knob: after how many seconds its change does

    def workload(self):
        options = f"--batch-size {self.batch} --accum {self.accum} --workers {self.workers}"
        options += f" --{CHECKPOINTING}" * self.checkpointing
        return job(f"python train.py {options}", cpu=self.cores, gpus=self.gpus, env={"OMP_NUM_THREADS": "1"})

    @property
    def own(self):
        counts = {"batch-size": self.batch, "accum": self.accum, "workers": self.workers}
        return counts | {CHECKPOINTING: self.checkpointing, "code.gc_collect": "true", "cpu": self.cores}

    def _recomputes(self, at):
        return at[CHECKPOINTING] and not self.is_checkpointing_idle

    def phases(self, params):
        at = self.own | params
        compute = self.compute * (2 if at["batch-size"] > self.best_batch else 1)
        forward = (compute + self.per_pass * at["accum"]) / 3
        step = {"forward": forward, "backward": forward * (2 + self._recomputes(at)), "optimizer": 0.004}
        step["garbage-collection"] = self.collecting * (at["code.gc_collect"] == "true")
        if not at["workers"]:
            return step | {"input": self.loading}
        # Workers that outnumber the cores take them from the step, and passing their batches on is not free.
        crowding = max((sum(step.values()) + 1.2 * self._loading_cpu) / at["cpu"] / sum(step.values()), 1)
        step = {label: seconds * crowding for label, seconds in step.items()}
        return step | {"input": max(self.loading / at["workers"] - sum(step.values()), 0.001)}

    @property
    def _loading_cpu(self):
        return self.loading * self.loading_cpu

    def memory(self, params):
        at = self.own | params
        return self.weights + self.activations * at["batch-size"] / (5 if self._recomputes(at) else 1)

    def _crash(self, params):
        changed = (name for name in self.crashes if params.get(name, self.own[name]) != self.own[name])
        return min((self.crashes[name] for name in changed), default=None)

    def whole_seconds(self, params):
        if self.memory(params) > 0.9 or self._crash(params) is not None:
            return float("inf")
        return self.start_up + self.steps * sum(self.phases(params).values())

    def script(self, params, rng, slowness):
        """`slowness` is the node's, so many seconds into the run."""
        if self.gpus and self.memory(params) > 1:
            return Script(self.start_up, failure=Failure("oom-gpu", "CUDA out of memory."))
        script = Script(0.0)
        script.samples = self._events(script, params, rng, slowness)
        return script

    def _events(self, script, params, rng, slowness):
        at, phases, crash = self.own | params, self.phases(params), self._crash(params)
        seconds = sum(phases.values())
        calls = (
            {"0": Call("gc_collect", "/train.py", 9, is_direct=True)} if phases["garbage-collection"] else {}
        )
        loader = Loader({"num_workers": at["workers"]}, "/train.py", 1, batches=5000)
        seen = Inspection(
            "train.py", loader=loader, torch="2.13", calls=calls, gpu="A100" * self.gpus or None
        )
        yield 0.1, Inspected("", "", seen)
        yield from training(workers=at["workers"])
        busy = (seconds - phases["input"] + self._loading_cpu) / seconds
        gauges = {"input_wait": phases["input"] / seconds, "cpu_cores": min(busy, at["cpu"])}
        gauges["peak_memory"] = 1e6 * at["batch-size"]
        facts = {"recomputes": self._recomputes(at)}
        if self.gpus:
            peak = self.memory(params) * GPU_MEMORY
            gauges |= {"peak_gpu_memory": peak, "gpu_memory": GPU_MEMORY}
            facts |= {"device": 1, "gpu_memory": peak, "activations": peak - self.weights * GPU_MEMORY}
        yield from ((0.2, Sample("", "", 0.2, Reading(*each), "probe")) for each in gauges.items())
        on_device = self.compute * (1 + self._recomputes(at) / 3) / seconds
        now = told = self.start_up
        for step in range(1, self.steps + 1):
            script.seconds = now = now + seconds * slowness(now) * rng.lognormvariate(0, 0.03)
            if crash is not None and now > self.start_up + crash:
                script.failure = Failure("crashed", "RuntimeError")
                return
            if now >= told + 1 or step in (1, self.steps):
                looks = rng.choices(list(phases), list(phases.values()), k=round((now - told) / LOOK_EVERY))
                spots = {
                    Spot(label, "", "/train.py", 9): n * LOOK_EVERY for label, n in Counter(looks).items()
                }
                counts = {"busy": on_device * (now - told)}
                yield now, TimeSpent("", "", now, 0, now - told, spots, counts, facts)
                yield now, Progress("", "", now, "probe", step, step * self.batch * self.accum, self.steps)
                told = now


def profiled_study(folder, model, *knobs, seed=0, noise=0.01, slowness=None, observer=None, **settings):
    """The shipped loop by name alone, unless knobs are given. Returns the store and the loop, not yet run."""
    workload = model.workload()
    variables = tuple(parse_knob(*knob.split()) for knob in knobs)
    plan = make_plan(workload, Settings(variables=variables, **settings), Hooks())
    store = simulated_store(folder / "study", replace(plan, seed=seed), workload.manifest)

    def behave(record):
        rng = random.Random(f"{seed} {record.number}")
        luck = rng.lognormvariate(0, noise)
        return model.script(record.params, rng, lambda now: luck * (slowness(record, now) if slowness else 1))

    return store, simulated_loop(store, behave, observer=observer)[0]
