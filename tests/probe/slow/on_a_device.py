"""Loops whose host and device do not keep in step: `on_a_device.py FOLDER sim`, or `cuda`."""

import functools
import sys
import threading
import time

import simulated_device
import torch
from forks import run_all
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

FOLDER, KIND = sys.argv[1:]
IS_REAL = KIND == "cuda"


def on_device(tensor):
    return tensor.pin_memory().cuda(non_blocking=True) if IS_REAL else simulated_device.Remote(tensor)


@functools.cache
def cycles_a_second():
    for _ in range(2):  # the first loads the kernel, and wakes the clock
        began = time.monotonic()
        torch.cuda._sleep(10**8)
        torch.cuda.synchronize()
    return 10**8 / (time.monotonic() - began)


def launch(seconds):
    if IS_REAL:
        torch.cuda._sleep(int(seconds * cycles_a_second()))
    else:
        simulated_device.queue.launch(seconds)


class Kernels(torch.autograd.Function):
    """Keeps the device busy for so long, and for twice that on the way back."""

    @staticmethod
    def forward(context, x, seconds):
        launch(seconds)
        context.seconds = seconds
        return x * 1

    @staticmethod
    def backward(context, gradient):
        assert threading.current_thread() is not threading.main_thread()
        launch(2 * context.seconds)
        return gradient, None


def train(load, forward, steps=20, size=4, before_update=lambda weight: None, scale=1.0):
    def collate(_rows):
        time.sleep(load)
        return torch.ones(size)

    weight = torch.nn.Parameter(on_device(torch.ones(size)))
    optimizer = torch.optim.SGD([weight], 0.01, foreach=False)
    losses = []
    for x in DataLoader(range(steps), collate_fn=collate):
        losses.append(forward(on_device(x) * weight).mean())
        if len(losses) > 1:
            losses.pop(0).item()  # as a blocking copy does, this keeps the host from running far ahead
        losses[0].backward()
        weight.grad *= scale
        before_update(weight)
        optimizer.step()
        optimizer.zero_grad()
    assert not simulated_device.queue.offences, simulated_device.queue.offences


def waits_for_data():
    train(0.15, lambda x: checkpoint(Kernels.apply, x, 0.002, use_reentrant=True, preserve_rng_state=False))


def hides_its_wait_behind_the_device():
    train(0.1, lambda x: Kernels.apply(x, 0.08))


def reads_each_norm():
    def log_norms(weight):
        for _ in range(8):
            time.sleep(0.015)
            launch(0.015)
            weight.grad.norm().item()  # the read

    train(0.0, lambda x: x, before_update=log_norms)


def has_large_gradients_that_overflow():
    train(0.6, lambda x: x, steps=8, size=2**20 + 1, scale=float("inf"))


def captures_a_graph():
    if not IS_REAL:
        sys.modules["zentune_probe.adapters.pytorch.stream"].watch_graphs(simulated_device)

    def capture(_weight):
        if IS_REAL:
            ones = torch.ones(4, device="cuda")
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                ones += 1
                time.sleep(0.2)
        else:
            graph = simulated_device.CUDAGraph()
            graph.capture_begin()
            time.sleep(0.2)
            graph.capture_end()

    train(0.0, lambda x: Kernels.apply(x, 0.1), steps=5, before_update=capture)


if not IS_REAL:
    simulated_device.install()
PROGRAMS = [
    waits_for_data, hides_its_wait_behind_the_device, reads_each_norm, has_large_gradients_that_overflow,
    captures_a_graph,
]  # fmt: skip
run_all(PROGRAMS, FOLDER, at_once=not IS_REAL)
