"""A real PyTorch program for the cluster tests of each kind, and the study that they run on it."""

from tests.support.cluster import wait_until

# Each batch takes $DELAY seconds to load. Its ranks add up their own $DELAY, so one that missed it shows.
PROGRAM = """
import os, sys, time
import torch
from torch import distributed
from torch.utils.data import DataLoader

def train():
    delay = float(os.environ["DELAY"])
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        os.environ["RANK"] = os.environ["OMPI_COMM_WORLD_RANK"]
        os.environ["WORLD_SIZE"] = os.environ["OMPI_COMM_WORLD_SIZE"]
    if "WORLD_SIZE" in os.environ and not distributed.is_initialized():
        distributed.init_process_group("gloo")
    model, total = torch.nn.Linear(4, 1), torch.tensor([delay, "ZENITH_TUNE_TRIAL_ID" in os.environ])
    if distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model)
        distributed.all_reduce(total)
    print(f"delays={total[0]:.2f} trial_ranks={total[1]:.0f}", flush=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in DataLoader(torch.rand(120, 4), batch_size=4):
        time.sleep(delay)
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    if os.environ.get("OUTPUT_DIR"):
        os.makedirs(os.environ["OUTPUT_DIR"], exist_ok=True)
        torch.save(model.state_dict(), os.environ["OUTPUT_DIR"] + "/model.pt")

if "--ray" in sys.argv:
    from ray.train import ScalingConfig
    from ray.train.torch import TorchTrainer
    TorchTrainer(train, scaling_config=ScalingConfig(num_workers=2)).fit()
else:
    train()
"""
CODE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": {"train.py": PROGRAM}}
ONCE = ["--no-baseline", "--confirm", "0"]


def with_code(volumes=(), mounts=(), **pod):
    """Keywords for a builder, which mount the program at /code."""
    return {
        "pod": {"volumes": [{"name": "code", "configMap": {"name": "code"}}, *volumes], **pod},
        "volumeMounts": [{"name": "code", "mountPath": "/code"}, *mounts],
        "resources": {"requests": {"cpu": "250m"}},  # a pod with no request starves on a busy node
    }


def check_tuned(plugin, namespace, target, ranks, *words):
    """Every rank gets the knob, the probe measures each value, and no object of a trial is left."""
    options = ["--env", "DELAY=0.2,0.05", "--maximize", "pace", *ONCE, *words, *namespace.flags]
    result = plugin.json("tune", target, *options, "--no-early-stop")
    assert (result["objective"]["source"], result["objective"]["unit"]) == ("probe", "samples/s")
    assert not any("unchanged job" in caution for caution in result["cautions"])  # which never ran
    trials = {float(trial["params"]["DELAY"]): trial for trial in result["trials"]}
    assert trials.keys() == {0.2, 0.05}
    for delay, trial in trials.items():
        assert 0 < trial["value"] < 1.1 * 4 * ranks / delay, trial  # a busy node only slows it down
        logs = (plugin.home / result["study"] / "trials" / str(trial["number"])).glob("*.log")
        assert f"delays={delay * ranks:.2f} trial_ranks={ranks}" in "".join(log.read_text() for log in logs)
    kinds = f"{target.partition('/')[0]},pods,services"
    wait_until(lambda: not namespace.items(kinds, "zentune/study-id"), what="the removal of the trials")
    return result


def crash_of(plugin, namespace, target):
    """The reason and the message of a trial whose program raises."""
    options = ["--env", "DELAY=never", "--maximize", "pace", *ONCE, *namespace.flags]
    [trial] = plugin.json("tune", target, *options, code=1)["trials"]
    return trial["reason"], trial["message"]
