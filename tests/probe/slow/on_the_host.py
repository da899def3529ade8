"""Loops that are slow for one reason each: `on_the_host.py FOLDER`. A sleep stands for their work.

A comment with a program's name marks the line that its finding must name.
"""

import functools
import gc
import io
import os
import sys
import time

import torch
import torch.distributed as dist
from forks import run_all
from torch import nn
from torch.utils.data import DataLoader

STEPS = 12
WORK = 0.1  # seconds, so that a busy machine adds little to a step
SLOW = 0.2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def forward(self, x):
        time.sleep(WORK * len(x))  # one_rank_has_larger_batches, pads_to_a_fixed_length
        return self.layer(x).mean()


def train(after=lambda net: None, batches=None, net=None):
    net = net or Net()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    for x in batches or [torch.ones(1, 4)] * STEPS:
        net(x).backward()
        optimizer.step()
        after(net)


def is_healthy():
    train(batches=DataLoader(torch.ones(2 * STEPS, 4), batch_size=2))


def has_no_module():
    def loss_of(weight):
        time.sleep(SLOW)
        return weight.sum()

    weight = torch.ones(4, requires_grad=True)
    for _ in range(2 * STEPS):
        loss = loss_of(weight)
        loss.backward()


def keeps_a_frozen_part():
    frozen, net = Net(), Net()
    for _ in range(STEPS):
        frozen.train()
        frozen.eval()
        (frozen(torch.ones(1, 4)) + net(torch.ones(1, 4))).backward()


def draws_from_a_generator():
    def batches():
        for _ in range(STEPS):
            time.sleep(SLOW)  # draws_from_a_generator
            yield torch.ones(1, 4)

    train(batches=batches())


def calls_for_each_batch():
    def next_batch():
        time.sleep(SLOW)  # calls_for_each_batch
        return torch.ones(1, 4)

    net = Net()
    for _ in range(STEPS):
        x = next_batch()
        net(x).backward()


def evaluates_with_no_loader():
    def evaluate(net):
        net.eval()
        net(torch.ones(2, 4))  # evaluates_with_no_loader
        net.train()

    train(evaluate)


def evaluates_with_no_mode():
    def evaluate(net):
        with torch.no_grad():
            sum(net(x) for x in held_out)  # evaluates_with_no_mode

    held_out = DataLoader(torch.ones(2, 4))
    train(evaluate, DataLoader(torch.ones(STEPS, 4)))


def saves_often():
    class Large:
        def __reduce__(self):
            time.sleep(SLOW)
            return dict, ()

    train(lambda _: torch.save(Large(), io.BytesIO()))  # saves_often


def collects_garbage():
    def collect(_net):
        until = time.monotonic() + SLOW
        while time.monotonic() < until:
            gc.collect()  # collects_garbage

    gc.freeze()  # or each collection would copy the parent's memory
    kept = [[] for _ in range(300_000)]
    train(collect)
    del kept


def logs_slowly():
    train(lambda _: time.sleep(SLOW))  # logs_slowly


def pads_to_a_fixed_length():
    net, mask = Net(), (torch.arange(100) < 10)[None]
    for _ in DataLoader(range(STEPS), collate_fn=lambda _: {"attention_mask": mask}):
        net(torch.ones(2, 4)).backward()


def looks_for_anomalies():
    torch.autograd.set_detect_anomaly(True)
    train()


def compiles_each_step():
    def compiler(graph, _inputs):
        time.sleep(SLOW)
        return graph.forward

    weight, square = (
        torch.ones(1, requires_grad=True),
        torch.compile(lambda x: x * x, backend=compiler, dynamic=False),
    )
    for length in range(2, 8):
        square(weight.expand(length)).sum().backward()


def replica(name, rank):
    store = dist.FileStore(os.path.join(sys.argv[1], f".{name}"), 2)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
    return nn.parallel.DistributedDataParallel(Net())


def one_rank_has_larger_batches(rank):
    size = 4 if rank else 1
    train(batches=DataLoader(torch.ones(size * STEPS, 4), batch_size=size), net=replica("uneven", rank))


def reduces_each_micro_batch(rank):
    def slow_link(_state, bucket):
        time.sleep(SLOW)
        return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])

    net = replica("reduces", rank)
    net.register_comm_hook(None, slow_link)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    for _ in range(4):
        for _ in range(4):
            net(torch.ones(1, 4)).backward()  # reduces_each_micro_batch
        optimizer.step()


PROGRAMS = [
    is_healthy, has_no_module, keeps_a_frozen_part, draws_from_a_generator, calls_for_each_batch, logs_slowly,
    evaluates_with_no_loader, evaluates_with_no_mode, collects_garbage, pads_to_a_fixed_length, saves_often,
    looks_for_anomalies, compiles_each_step,
]  # fmt: skip
for program in (one_rank_has_larger_batches, reduces_each_micro_batch):
    PROGRAMS += [functools.update_wrapper(functools.partial(program, rank), program) for rank in (0, 1)]
run_all(PROGRAMS, sys.argv[1])
