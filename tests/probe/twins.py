"""Programs run with several settings, of which some train the same: `twins.py FOLDER`.

Each run is a fork, so that the libraries are imported once, and writes its log to FOLDER/NAME.
"""

import argparse
import atexit
import gc
import os
import random
import sys
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import torch
import torch._dynamo
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, get_worker_info
from transformers import GPT2LMHeadModel, LlamaForCausalLM, T5ForConditionalGeneration, Trainer

FOLDER = sys.argv[1]


class Augmented(Dataset):
    """Each of the three global generators has a part in a sample."""

    def __len__(self):
        return 192

    def __getitem__(self, index):
        return torch.arange(8).mul(index).sin() + torch.rand(8) + random.random() + np.random.rand()


class RandomCrops(Augmented):
    def __getitem__(self, _index):
        return torch.rand(8)


class OwnGenerator(Augmented):
    generator = np.random.default_rng(0)

    def __getitem__(self, _index):
        return torch.tensor(self.generator.random(8), dtype=torch.float32)


class NewEachEpoch(Augmented):
    epoch = 0

    def __getitem__(self, index):
        return torch.rand(8, generator=torch.Generator().manual_seed(1000 * self.epoch + index))


class Stream(IterableDataset):
    def __init__(self, is_shared_out):
        self.is_shared_out = is_shared_out

    def __iter__(self):
        worker, indexes = get_worker_info(), list(range(192))
        if worker and self.is_shared_out:
            indexes = indexes[worker.id :: worker.num_workers]
        elif worker:
            indexes = random.Random(worker.id).sample(range(10**6), 192)
        return (torch.arange(8).mul(index).sin() for index in indexes)


class Net(nn.Module):
    def __init__(self, *more):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 32), *more, nn.Tanh(), nn.Dropout(0.3), nn.Linear(32, 8))

    def forward(self, x):
        return nn.functional.dropout(self.layers(x), 0.1, self.training)


def squares(net, x):
    return (net(x) - x).square().mean()


def in_batch_negatives(net, x):
    return nn.functional.cross_entropy(net(x) @ x.T, torch.arange(len(x)))


def recomputed(net, x):
    return (checkpoint(net, x, use_reentrant=False) - x).square().mean()


def noisy(net, x):
    return (net(x) - torch.rand(8, len(x)).T).square().mean()


def in_bf16(net, x):
    with torch.autocast("cpu", torch.bfloat16):
        return squares(net, x)


def plain(size=4, data=None, loss=squares, wrap=None, layers=(), rate=0.01, fused=None, **loading):
    """It sets no seed."""
    data, passes, net = data or Augmented(), 16 // size, Net(*layers)
    if "sampler" not in loading and not isinstance(data, Stream):
        loading["shuffle"] = True
    loader, optimizer = (
        DataLoader(data, size, **loading),
        torch.optim.AdamW(net.parameters(), rate, fused=fused),
    )
    model = wrap(net) if wrap else net
    for data.epoch in range(3):
        for number, x in enumerate(loader, 1):
            (loss(model, x) / passes).backward()
            if number % passes == 0:
                optimizer.step()
                optimizer.zero_grad()
    assert (model(x) == 0).any() and net.layers[-2].p == 0.3  # both kinds of dropout are back


def limited(size, counts_batches):
    options = SimpleNamespace(max_iters=40)
    net, updates = Net(), 0
    optimizer, passes = torch.optim.SGD(net.parameters(), 0.01), 16 // size
    for number, x in enumerate(DataLoader(torch.rand(800, 8), size), 1):
        (squares(net, x) / passes).backward()
        if number % passes == 0:
            optimizer.step()
            optimizer.zero_grad()
            updates += 1
        done = number if counts_batches else updates
        if done >= options.max_iters:
            break


def capped(size, cap=None, is_dry_run=False):
    """Its options say how many epochs it has. With a `cap`, each ends after that many batches."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=2)
    net, loader = Net(), DataLoader(torch.rand(480, 8), size)
    optimizer, passes = torch.optim.SGD(net.parameters(), 0.01), 16 // size
    config = SimpleNamespace(train={"batches": cap or len(loader)})
    options = parser.parse_args([])
    for _ in range(options.epochs):
        for number, x in enumerate(loader, 1):
            (squares(net, x) / passes).backward()
            if number % passes == 0:
                optimizer.step()
                optimizer.zero_grad()
            if is_dry_run and number >= 20:
                return
            if number >= config.train["batches"]:
                break


def off_by_one(size, loss=squares, layers=(), divides=True, forgets=False):
    """Its first update has one pass. It draws ahead, as accelerate does."""
    net, passes = Net(*layers), 16 // size
    optimizer = torch.optim.AdamW(net.parameters(), 0.01)
    for number, (x, _) in enumerate(pairwise(DataLoader(Augmented(), size, shuffle=True))):
        if forgets:
            optimizer.zero_grad()
        (loss(net, x) / (passes if divides else 1)).backward()
        if number % passes == 0:
            optimizer.step()
            optimizer.zero_grad()


def without_a_loader(size, loss=squares, repeats=False):
    """It draws a batch ahead, and evaluates before it trains."""
    net, data, passes = Net(), torch.rand(800, 8), 16 // size
    optimizer = torch.optim.AdamW(net.parameters(), 0.01)

    def get_batch():
        return data[torch.randint(len(data), (1,)).repeat(size) if repeats else torch.randint(800, (size,))]

    x = get_batch()
    for _ in range(6):
        with torch.no_grad():
            net.eval()
            loss(net, get_batch())
            net.train()
        for _ in range(passes):
            mean, x = loss(net, x) / passes, get_batch()
            mean.backward()
        optimizer.step()
        optimizer.zero_grad()


def two_ranks(name, size, wrap, **settings):
    rank = int(os.fork() == 0)
    torch.distributed.init_process_group("gloo", f"file://{FOLDER}/.{name}", rank=rank, world_size=2)
    plain(size, wrap=wrap, sampler=DistributedSampler(Augmented()), **settings)
    torch.distributed.destroy_process_group()
    if rank == 0:
        assert os.wait()[1] == 0


def trainer(model, size, **arguments):
    shape = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    more = {
        LlamaForCausalLM: {"intermediate_size": 16, "attention_dropout": 0.1},
        GPT2LMHeadModel: {"n_positions": 32},
        T5ForConditionalGeneration: {
            "d_ff": 16,
            "d_kv": 8,
            "num_decoder_layers": 1,
            "decoder_start_token_id": 0,
        },
    }
    tokens = torch.randint(3, 50, (64, 32))
    labels = tokens.masked_fill(torch.arange(32) > torch.randint(1, 32, (64, 1)), -100)
    rows = [{"input_ids": x, "labels": y} for x, y in zip(tokens, labels, strict=True)]
    given = transformers.TrainingArguments(
        f"{FOLDER}/out", use_cpu=True, max_steps=6, save_strategy="no", report_to=[], disable_tqdm=True,
        per_device_train_batch_size=size, gradient_accumulation_steps=8 // size, **arguments,
    )  # fmt: skip
    Trainer(model(model.config_class(**shape, **more[model])), given, train_dataset=rows).train()


def same_seed(_worker):
    torch.manual_seed(0), random.seed(0), np.random.seed(0)


DDP = nn.parallel.DistributedDataParallel
RUNS = {
    "plain": plain,
    "plain, split": lambda: plain(16),
    "plain, split and workers": lambda: plain(16, num_workers=2),
    "plain, persistent workers": lambda: plain(num_workers=2, persistent_workers=True),
    "crops": lambda: plain(data=RandomCrops()),
    "crops, workers": lambda: plain(data=RandomCrops(), num_workers=2),
    "crops, workers with one seed": lambda: plain(
        data=RandomCrops(), num_workers=2, worker_init_fn=same_seed
    ),
    "plain, recomputed": lambda: plain(loss=recomputed),
    "plain, fused": lambda: plain(fused=True),
    "plain, another rate": lambda: plain(rate=0.02),
    "plain, bf16": lambda: plain(loss=in_bf16),
    "negatives": lambda: plain(loss=in_batch_negatives),
    "negatives, split": lambda: plain(16, loss=in_batch_negatives),
    "batch norm": lambda: plain(layers=[nn.BatchNorm1d(32)]),
    "batch norm, split": lambda: plain(16, layers=[nn.BatchNorm1d(32)]),
    "noise": lambda: plain(loss=noisy),
    "noise, split": lambda: plain(16, loss=noisy),
    "noise, workers": lambda: plain(loss=noisy, num_workers=2),
    **{
        name + split: partial(program, size, **settings)
        for name, program, settings in (
            ("off by one", off_by_one, {}),
            ("off by one with negatives", off_by_one, {"loss": in_batch_negatives}),
            ("off by one with batch norm", off_by_one, {"layers": [nn.BatchNorm1d(32)]}),
            ("off by one and undivided", off_by_one, {"divides": False}),
            ("off by one and forgetful", off_by_one, {"forgets": True}),
            ("no loader", without_a_loader, {}),
            ("no loader and negatives", without_a_loader, {"loss": in_batch_negatives}),
            ("no loader and repeats", without_a_loader, {"repeats": True}),
        )
        for split, size in (("", 4), (", split", 16))
    },
    "own generator": lambda: plain(data=OwnGenerator()),
    "own generator, workers": lambda: plain(data=OwnGenerator(), num_workers=2),
    "own generator, one worker": lambda: plain(data=OwnGenerator(), num_workers=1),
    "epochs": lambda: plain(data=NewEachEpoch(), num_workers=1),
    "epochs, persistent workers": lambda: plain(data=NewEachEpoch(), num_workers=1, persistent_workers=True),
    "stream": lambda: plain(data=Stream(True)),
    "stream, shared out": lambda: plain(data=Stream(True), num_workers=2),
    "stream, only seeded": lambda: plain(data=Stream(False), num_workers=2),
    "counts updates": lambda: limited(4, False),
    "counts updates, split": lambda: limited(16, False),
    "counts batches": lambda: limited(4, True),
    "counts batches, split": lambda: limited(16, True),
    "whole epochs": lambda: capped(4),
    "whole epochs, split": lambda: capped(16),
    "short epochs": lambda: capped(4, 24),
    "short epochs, split": lambda: capped(16, 24),
    "ddp": lambda: two_ranks("a", 4, DDP),
    "ddp, split and workers": lambda: two_ranks("b", 16, DDP, num_workers=1),
    "ddp, another loss": lambda: two_ranks("c", 4, DDP, loss=in_batch_negatives),
    "llama": lambda: trainer(LlamaForCausalLM, 1, gradient_checkpointing=True),
    "llama, split": lambda: trainer(LlamaForCausalLM, 8),
    "gpt-2": lambda: trainer(GPT2LMHeadModel, 1),
    "gpt-2, split": lambda: trainer(GPT2LMHeadModel, 8),
    "t5": lambda: trainer(T5ForConditionalGeneration, 1),
    "t5, split": lambda: trainer(T5ForConditionalGeneration, 8),
}


def run_each(runs):
    torch.set_num_threads(1)
    gc.freeze()  # or else each fork copies the libraries as it looks through them
    for name, run in runs.items():
        if os.fork() == 0:
            os.dup2(os.open(os.path.join(FOLDER, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
            run()
            atexit._run_exitfuncs()
            os._exit(0)  # Python takes a second to put PyTorch away
        assert os.wait()[1] == 0, name


if __name__ == "__main__":
    run_each(RUNS)
