"""Sets the comparison up, as the program imports its libraries."""

from __future__ import annotations

from typing import Any

from kubectl_zentune.probe.actions.comparing import dropout, gradients, repeats, seeds
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import COMPARED_UPDATES


def begin(torch: Any) -> None:
    seeds.seed_program(torch)
    seeds.spare_evaluations(torch.nn.Module)
    loop.untimed_steps = COMPARED_UPDATES
    tallies = repeats.Repeats()
    loop.on_batch.add(tallies.drew)
    loop.on_finish.add(tallies.send)
    observe(torch.optim.Optimizer, "__init__", before=dropout.switch_off)
    gradients.watch(torch)


def seed_numpy(module: Any) -> None:
    module.seed(seeds.own_seed())
