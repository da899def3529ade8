"""Training loops as people write them. Run with a Python that has PyTorch: `programs.py FOLDER`.

Each runs in a fork of its own, so that PyTorch is imported once, and writes its log to FOLDER/NAME.
"""

import argparse
import gc
import inspect
import io
import itertools
import os
import pickle
import random
import sys
import time
import weakref

import torch
import torch._dynamo
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info


def dataset(size=40):
    return TensorDataset(torch.randn(size, 4), torch.randn(size, 1))


def learner():
    model = nn.Linear(4, 1)
    return model, torch.optim.SGD(model.parameters(), 0.01)


def train(batches, every=1, model_and_optimizer=None):
    model, optimizer = model_and_optimizer or learner()
    for number, (x, y) in enumerate(batches, 1):
        nn.functional.mse_loss(model(x), y).backward()
        if number % every == 0:
            optimizer.step()
            optimizer.zero_grad()


def epochs_with_validation():
    parser = argparse.ArgumentParser()
    parser.add_argument("-e", "--epochs", type=int, default=3)
    parser.add_argument("--amp", action="store_true")
    parser.parse_args([])
    training = DataLoader(dataset(44), batch_size=8, pin_memory=False)  # the training loader
    validation, parts = DataLoader(dataset(), batch_size=20), learner()
    for _ in range(3):
        train(training, 1, parts)
        list(validation)
        pickle.dumps(torch.ones(1))
        torch.save(parts[0].state_dict(), io.BytesIO())


def accumulation():
    train(DataLoader(dataset(), batch_size=2), every=4)


def evaluation_on_the_training_loader():
    loader, parts = DataLoader(dataset(), batch_size=8), learner()
    for _ in range(2):
        train(loader, 1, parts)
        with torch.no_grad():
            list(loader)


def two_loaders_zipped():
    pairs = zip(DataLoader(dataset(), batch_size=8), DataLoader(dataset(10), batch_size=2), strict=False)
    train(first for first, _ in pairs)


def batches_of_many_sizes():
    sizes = [[0], [1, 2, 3], [4, 5]]
    train(DataLoader(dataset(), batch_sampler=sizes, collate_fn=lambda rows: [x[None] for x in rows[0]]))


def saves_only_its_losses():
    train(DataLoader(dataset(), batch_size=8))
    for losses in ([0.5] * 100, {"losses": torch.ones(100)}):
        torch.save(losses, io.BytesIO())


def batches_that_are_kept():
    train(first_of(itertools.cycle(DataLoader(dataset(), batch_size=8)), 20))


def a_new_optimizer_each_round():
    for _ in range(3):
        train(DataLoader(dataset(), batch_size=8))


def two_optimizers():
    first, second = learner(), learner()
    for batch in DataLoader(dataset(), batch_size=8):
        train([batch], 1, first)
        train([batch], 1, second)


def an_optimizer_that_steps_in_parts():
    model, optimizer = learner()
    for x, _ in DataLoader(dataset(), batch_size=8):
        model(x).sum().backward()
        for _ in range(3):
            optimizer.step()


def a_second_phase():
    for size, parts in [(16, learner()), (160, learner())]:
        train(DataLoader(dataset(size), batch_size=8), 1, parts)


def no_optimizer():
    model = nn.Linear(4, 1)
    for x, _ in DataLoader(dataset(), batch_size=8):
        model(x).sum().backward()


def no_loader():
    train([dataset().tensors] * 7)


def time_comes_first():
    model = nn.LSTM(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(6):
        model(torch.rand(9, 3, 4))[0].sum().backward()
        optimizer.step()


def rollouts_and_accumulation():
    (model, optimizer), teacher = learner(), nn.Linear(4, 1).requires_grad_(False)
    for _ in range(6):
        with torch.no_grad():
            model(torch.rand(7, 4))
        for _ in range(2):
            teacher(torch.rand(3, 4))
            model(torch.rand(5, 4)).sum().backward()
        optimizer.step()


def episodes_of_many_lengths():
    train((torch.rand(size, 4), torch.rand(size, 1)) for size in range(2, 8))


def packed_batches():
    def pack(rows):
        return torch.stack([x for x, _ in rows])[None], torch.zeros(1, len(rows), 1)

    train(first_of(DataLoader(dataset(80), batch_size=8, collate_fn=pack), 9))


def items_that_are_batches():
    batches = [(torch.rand(size, 4), torch.rand(size, 1)) for size in (8, 8, 8, 8, 3)]
    train(DataLoader(batches, batch_size=1, collate_fn=lambda items: items[0]))


def one_sample_a_batch():
    train(DataLoader([(torch.rand(8, 4), torch.rand(8, 1))] * 5, batch_size=1))


def first_of(loader, count):
    return (batch for _, batch in zip(range(count), loader, strict=False))


class Stream(IterableDataset):
    def __init__(self, shards):
        self.shards = shards

    def __iter__(self):
        if self.shards:
            get_worker_info()
        return iter(dataset())


def a_stream():
    train(DataLoader(Stream(shards=False), batch_size=8))


def a_stream_that_shards_itself():
    train(DataLoader(Stream(shards=True), batch_size=8))


def workers():
    train(DataLoader(dataset(), batch_size=8, num_workers=1))


def slow_data():
    def slow(rows):
        time.sleep(0.05)
        return torch.utils.data.default_collate(rows)

    train(DataLoader(dataset(), batch_size=2, collate_fn=slow))


def diverges():
    parts = learner()
    for _ in range(5):
        train([(torch.full((1, 4), float("nan")), torch.zeros(1, 1))], 1, parts)
        time.sleep(0.55)


def every_step_overflows():
    (model, optimizer), scaler = learner(), torch.amp.GradScaler("cpu")
    for _ in range(3):
        scaler.scale(model(torch.full((1, 4), float("inf"))).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        time.sleep(0.21)  # longer than the time between reports, so that each step is in one


def a_compiled_step():
    model, optimizer = learner()

    @torch.compile(backend="eager")
    def step(x, y):
        nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()

    for x, y in DataLoader(dataset(160), batch_size=8):
        step(x, y)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] <= 3


def a_fused_optimizer_overflows():
    model, scaler = nn.Linear(4, 1), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for value in (1.0, float("inf"), 1.0, float("inf"), 1.0):
        optimizer.zero_grad()
        scaler.scale(model(torch.full((1, 4), value)).sum()).backward()
        scaler.step(optimizer)
        scaler.update()


def reentrant_checkpoints():
    layer = nn.Linear(4, 4)
    for x, _ in DataLoader(dataset(), batch_size=8):
        checkpoint(layer, layer(x), use_reentrant=True).sum().backward()


def calls_the_engine_itself():
    model, optimizer = learner()
    model(torch.ones(4)).sum().backward()
    for x, _ in DataLoader(dataset(), batch_size=8):
        loss = model(x).sum()
        torch.autograd.Variable._execution_engine.run_backward(
            (loss,), (torch.ones(()),), False, False, (), allow_unreachable=True, accumulate_grad=True
        )
        optimizer.step()


class OwnIterator(DataLoader):
    __hash__ = None

    def __iter__(self):
        yield from self._get_iterator()


def a_loader_that_makes_its_own_iterator():
    train(OwnIterator(dataset(), batch_size=8))


class Buckets:
    """To find its length it shuffles, so each `len` changes the order of the data."""

    def __init__(self):
        self.shuffles = 0

    def __iter__(self):
        self.shuffles += 1
        order = random.sample(range(40), 40)
        return iter([order[start : start + 8] for start in range(0, 40, 8)])

    def __len__(self):
        return len(list(iter(self)))


def a_sampler_whose_length_is_not_free():
    loader, parts = DataLoader(dataset(), batch_sampler=Buckets()), learner()
    for _ in range(2):
        train(loader, 1, parts)
    assert loader.batch_sampler.shuffles == 2


def looks_at_signatures():
    assert "batch_size" in inspect.getfullargspec(DataLoader.__init__).args
    assert "pickle_protocol" in inspect.getfullargspec(torch.save).args
    assert b"zentune" not in pickle.dumps((torch.save, DataLoader.__init__, DataLoader(dataset())))


def lets_go_of_what_it_trained():
    loader, parts = DataLoader(dataset(), batch_size=8), learner()
    train(loader, 1, parts)
    references = [weakref.ref(each) for each in (loader, *parts)]
    del loader, parts
    gc.collect()
    assert [each() for each in references] == [None] * 3


PROGRAMS = [
    epochs_with_validation, accumulation, evaluation_on_the_training_loader, two_optimizers,
    an_optimizer_that_steps_in_parts, a_second_phase, no_optimizer, no_loader, packed_batches, a_stream,
    a_stream_that_shards_itself, workers, slow_data, diverges, every_step_overflows, a_compiled_step,
    a_fused_optimizer_overflows, reentrant_checkpoints, calls_the_engine_itself, looks_at_signatures,
    a_loader_that_makes_its_own_iterator, a_sampler_whose_length_is_not_free, lets_go_of_what_it_trained,
    two_loaders_zipped, batches_of_many_sizes, saves_only_its_losses, batches_that_are_kept,
    a_new_optimizer_each_round, time_comes_first, rollouts_and_accumulation, episodes_of_many_lengths,
    items_that_are_batches, one_sample_a_batch,
]  # fmt: skip

if __name__ == "__main__":
    torch.set_num_threads(1)
    children = []
    for program in PROGRAMS:
        child = os.fork()
        if child == 0:
            os.dup2(os.open(os.path.join(sys.argv[1], program.__name__), os.O_WRONLY | os.O_CREAT), 2)
            program()
            sys.exit()
        children.append(child)
    statuses = [os.waitpid(child, 0)[1] for child in children]
    sys.exit(any(statuses))
