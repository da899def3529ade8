"""Runs each program in a fork of its own, so that PyTorch is imported once. Its log goes to FOLDER/NAME."""

import os
import sys

import torch
import torch._dynamo


def run_all(programs, folder, *, at_once=True):
    torch.set_num_threads(1)
    children, statuses = [], []
    for program in programs:
        child = os.fork()
        if child == 0:
            os.dup2(
                os.open(os.path.join(folder, program.__name__), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2
            )
            program()
            sys.modules["zentune_probe.loop"].loop.finish()
            os._exit(0)  # PyTorch takes long to shut down
        children.append(child)
        if not at_once:
            statuses.append(os.waitpid(children.pop(), 0)[1])
    sys.exit(any(statuses + [os.waitpid(child, 0)[1] for child in children]))
