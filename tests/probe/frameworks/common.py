"""What the training programs share. Their data is slow to load, so each loader worker adds to their speed."""

import argparse
import os
import time

import torch

BATCH = 4
STEPS = 60
MARKS = (80, 224)  # samples; before the first, the test's other pods are still starting and take the cores


def options():
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=1)
    return parser.parse_args()


class Slow(torch.utils.data.Dataset):
    def __init__(self, ranks=1):
        self.size = ranks * BATCH * STEPS

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        time.sleep(0.15)
        return {"x": torch.randn(8), "labels": torch.randn(1)}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.seen = 0

    def forward(self, x, labels):
        self.seen += len(x)
        if self.seen in MARKS:
            os.write(1, b"mark\n")
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels)}
