"""What the training programs share. Their data is slow to load, so each loader worker adds to their speed."""

import argparse
import time

import torch

BATCH = 4
STEPS = 60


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

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels)}
