"""A tiny Trainer or Lightning job with one fault: `slow_job.py FRAMEWORK FAULT STEPS`.

Sleeps stand for the accelerator's work. At its end it prints the processor time of a step.
"""

import gc
import os
import random
import sys
import tempfile
import time

import torch
from torch import nn

FRAMEWORK, FAULT, STEPS = sys.argv[1], sys.argv[2], int(sys.argv[3])
RANK = int(os.environ.get("RANK", 0))
BATCH, WARM_UP = 4, 20
ACCUMULATE = 4 if FAULT == "all-reduces" else 1
processor_times = []


class Rows(torch.utils.data.Dataset):
    def __init__(self, batches):
        self.size = BATCH * batches

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        time.sleep(0.015 if FAULT == "slow-data" else 0)
        return 200 if FAULT == "uneven-ranks" and RANK else 30


def collate(lengths):
    width = {"padding": 200, "recompiles": random.randint(30, 59)}.get(FAULT, lengths[0])
    mask = (torch.arange(width) < (30 if FAULT == "padding" else width)).long().repeat(len(lengths), 1)
    return {"input_ids": mask.clone(), "attention_mask": mask, "labels": mask[:, 0]}


def open_archives(_worker):
    time.sleep(1.5)


def slow_compiler(graph, _inputs):
    time.sleep(1.5)
    return graph.forward


def slow_link(_state, bucket):
    time.sleep(0.1)
    work = torch.distributed.all_reduce(bucket.buffer(), async_op=True)
    return work.get_future().then(lambda done: done.value()[0])


class LargeState:
    def __reduce__(self):
        time.sleep(0.6)
        return dict, ()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        depth = 60 if FAULT == "anomaly-mode" else 1
        self.layers = nn.Sequential(*[nn.Linear(1, 1) for _ in range(depth)])
        self.square = lambda x: x * x
        if FAULT == "recompiles":
            torch._dynamo.config.recompile_limit = 100
            self.square = torch.compile(self.square, backend=slow_compiler, dynamic=False)

    def forward(self, input_ids, attention_mask, labels):
        time.sleep(4e-4 * input_ids.numel())
        return {"loss": self.square(self.layers(input_ids[..., None].float())).mean()}


def read_norms(parameter):
    """Host and device take turns: each has 3 ms of work for each of 20 norms."""
    for _ in range(20):
        time.sleep(0.003)
        norm = read(parameter.detach().norm())
    return norm


def read(tensor):
    return time.sleep(0.003) or tensor.item()


def after_step(model):
    processor_times.append(time.process_time())
    if FAULT == "collects-garbage":
        gc.collect()
    if FAULT == "reads-norms":
        read_norms(next(model.parameters()))
    if FAULT == "logs":
        time.sleep(0.06)


def loader(batches):
    workers = {"num_workers": 1, "worker_init_fn": open_archives} if FAULT == "worker-restarts" else {}
    return torch.utils.data.DataLoader(Rows(batches), BATCH, collate_fn=collate, **workers)


def with_trainer(folder, batches):
    import transformers

    class AfterStep(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            after_step(model)

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader(batches))

        def _save_rng_state(self, output_dir):
            torch.save(LargeState(), os.path.join(output_dir, "state.pt"))

    arguments = transformers.TrainingArguments(
        folder,
        max_steps=STEPS,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        per_device_eval_batch_size=BATCH,
        prediction_loss_only=True,
        eval_strategy="steps" if FAULT == "evaluates" else "no",
        eval_steps=2,
        save_strategy="steps" if FAULT == "saves" else "no",
        save_steps=10,
        save_total_limit=1,
    )
    torch.autograd.set_detect_anomaly(FAULT == "anomaly-mode")
    Trainer(Net(), arguments, collate, eval_dataset=Rows(4), callbacks=[AfterStep()]).train()


def with_lightning(folder, batches):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.strategies import DDPStrategy

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()
            self.automatic_optimization = ACCUMULATE == 1

        def training_step(self, batch, index):
            loss = self.net(**batch)["loss"]
            if not self.automatic_optimization:  # accumulates by hand, and so with no `no_sync`
                self.manual_backward(loss)
                if (index + 1) % ACCUMULATE == 0:
                    self.optimizers().step()
                    self.optimizers().zero_grad()
            return loss

        def validation_step(self, batch):
            self.net(**batch)

        def on_train_batch_end(self, *_):
            after_step(self)

        def on_save_checkpoint(self, checkpoint):
            checkpoint["state"] = LargeState()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-4)

    ranks = int(os.environ.get("WORLD_SIZE", 1))
    hook = slow_link if FAULT == "all-reduces" else None
    if hook:  # Lightning registers its own `ddp_comm_hook` only on CUDA
        Model.on_train_start = lambda self: self.trainer.strategy.model.register_comm_hook(None, hook)
    lightning.Trainer(
        accelerator="cpu",
        devices=ranks,
        strategy=DDPStrategy() if ranks > 1 else "auto",
        max_steps=STEPS,
        detect_anomaly=FAULT == "anomaly-mode",
        val_check_interval=2,
        limit_val_batches=4 if FAULT == "evaluates" else 0,
        num_sanity_val_steps=0,
        callbacks=[ModelCheckpoint(folder, every_n_train_steps=10)] if FAULT == "saves" else [],
        enable_checkpointing=FAULT == "saves",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Model(), loader(batches), loader(4) if FAULT == "evaluates" else None)


if __name__ == "__main__":
    if FAULT == "prepares-data":
        time.sleep(20)
    with tempfile.TemporaryDirectory() as temporary:
        train = with_trainer if FRAMEWORK == "trainer" else with_lightning
        train(temporary, 20 if FAULT == "worker-restarts" else 2 * ACCUMULATE * STEPS)
    later = processor_times[WARM_UP:]
    print("processor time of a step:", (later[-1] - later[0]) / (len(later) - 1))
